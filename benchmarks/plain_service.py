"""The plain FastAPI service that `speed.py` compares ours with: python plain_service.py MODEL."""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI

from hallucinator import Evidence, Model

app = FastAPI()
model = Model.load(sys.argv[1])


@app.post("/empty")
def empty() -> None:
    return None


@app.post("/empty-async")
async def empty_async() -> None:
    return None


@app.post("/augment", response_model=None)
def augment(body: dict[str, Any]) -> Any:
    features = model.augment({each["label"]: Evidence(features=each["features"]) for each in body["classes"]})
    return {"classes": [{"label": label, "features": rows.tolist()} for label, rows in features.items()], "seed": 0}


uvicorn.run(app, host="127.0.0.1", port=0, access_log=False)
