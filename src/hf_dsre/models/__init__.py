"""Models, the processor and the pipeline.

This folder is flat and imports no other, because it travels with each checkpoint. `errors`, `settings` and
`configuration_parts` import no library either, so that the command's help can read them at once.
"""
