"""The tests and the verdict. Everything here takes arrays, and loads and renders nothing."""
