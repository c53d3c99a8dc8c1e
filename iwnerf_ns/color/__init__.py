"""The colour mark: a keyed pattern on coloured points. It knows no field, and takes and gives arrays."""
