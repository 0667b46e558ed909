"""The screens. Each parses its address or form, asks the API, and fills a template."""
