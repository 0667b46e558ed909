"""The live page: a second thin face on the API. docs/ui.md describes it."""
