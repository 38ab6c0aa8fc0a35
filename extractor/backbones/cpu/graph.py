"""Writing an ONNX graph as nested calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper


class Graph:
    """`graph.Add(x, 1.0)` adds that operator, and returns the name of its result.

    An input is such a name, or a constant. Constants that are not whole numbers get the type `real`.
    """

    def __init__(self, prefix: str, real: type[np.floating[Any]] = np.float32) -> None:
        self.nodes, self.constants = list[NodeProto](), list[TensorProto]()
        self._prefix, self._real = prefix, real

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*inputs: Any, named: str | None = None, **attributes: Any) -> str:
            result = named or f"{self._prefix}/{operator}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, list(map(self._name_of, inputs)), [result], **attributes))
            return result

        return add

    def _name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), f"{self._prefix}/constant_{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(self._real) if array.dtype.kind == "f" else array, name)
        )
        return name
