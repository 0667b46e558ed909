"""A user's own model in one Python file. docs/own-model.md has the rules.

| Module                 | Does                                                | Runs the file |
|------------------------|-----------------------------------------------------|---------------|
| `file`                 | Reads the text, and describes the model as an entry | Never         |
| `running`              | Loads the text, and traces errors to its lines      | Yes           |
| `estimator`, `network` | Adapt those two kinds to `Model`                    | Yes           |
| `checking`             | Tries the model on bundled stations                 | Yes           |

So planning, ranking and showing a sweep are safe whatever its files hold. The text is run only
once its entry builds a model.
"""
