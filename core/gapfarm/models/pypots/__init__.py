"""The edge paper's 46 models, adapted from PyPOTS."""
