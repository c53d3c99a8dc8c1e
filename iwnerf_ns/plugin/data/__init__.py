"""Dataparsers, the dataset and the datamanager."""
