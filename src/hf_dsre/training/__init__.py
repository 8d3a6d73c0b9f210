"""One Accelerate loop for all models, and the recipes that configure it.

`settings` and `recipe` import no large library, so that the command's help can read them at once.
"""
