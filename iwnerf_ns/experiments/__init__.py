"""The paper's experiments, described by the files in configs/paper."""
