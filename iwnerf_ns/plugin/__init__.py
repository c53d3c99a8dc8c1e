"""nerfstudio glue: method specifications, model, trainer, data and viewer panel."""
