"""nerfstudio glue: method specifications, model, trainer, data and viewer panel."""

import warnings

# torch repeats these deprecations for nerfstudio's own code, one of them six times for every batch of rays.
warnings.filterwarnings("ignore", "Using a non-tuple sequence", UserWarning, r"nerfstudio\.")
warnings.filterwarnings("ignore", "`torch.cuda.amp", FutureWarning, r"nerfstudio\.")
