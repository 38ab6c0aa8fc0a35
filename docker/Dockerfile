FROM python:3.12-slim

# CPU wheels unless docker/gpu.yml asks for PyPI's, which bring CUDA with them.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch torchvision

COPY . /src
RUN pip install --no-cache-dir "/src[text]" \
    && install /src/docker/step /usr/local/bin/step \
    && rm -r /src \
    && useradd --create-home --uid 1000 app \
    && install --directory --owner app /state

USER app
WORKDIR /state
ENV HF_HOME=/state/huggingface HALLUCINATE_CACHE=/state/prepared PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["step", "serve"]
