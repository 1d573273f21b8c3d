"""The stages of the pipeline, each with its I/O. Plain functions: the flows make them Prefect tasks."""
