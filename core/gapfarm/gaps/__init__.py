"""The artificial gaps on which models are scored."""
