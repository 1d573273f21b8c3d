"""Every model by name. Modules are imported on use, so that listing the names costs nothing."""

FORECASTERS: dict[str, str] = {}
CLASSIFIERS = ("ga-svm", "qpso-svm", "svm", "pso-svm")
MODEL_NAMES = (*FORECASTERS, *CLASSIFIERS)
DEFAULT_MODELS = ("ga-svm", "qpso-svm")
