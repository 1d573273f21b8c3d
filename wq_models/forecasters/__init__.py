"""The forecasting models. To add one, write a `Forecaster` and name it in `registry.py`."""
