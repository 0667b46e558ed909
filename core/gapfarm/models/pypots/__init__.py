"""The 46 models of the library PyPOTS that the edge paper compared. See docs/models.md.

`entries.py` lists them, and `network.py` and `classical.py` run them. `exporting.py` turns a fitted
network into an ONNX graph, which `graph.py` runs without torch.
"""
