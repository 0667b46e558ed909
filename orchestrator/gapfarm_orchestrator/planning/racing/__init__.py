"""Racing: dropping the models that cannot plausibly be recommended."""
