"""Filling a record's real gaps.

`fill` has the whole of it in one function. `inputs` prepares a station, `imputing` runs the model,
`placement` puts its values on the record's rows, `filled` holds the result and `output` writes it.

`summary` gives daily, monthly and yearly figures. `bundle` saves a fitted model, and `growing`
keeps an output up to date in the field.
"""
