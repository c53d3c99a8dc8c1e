"""The colour mark of format 1, trained in and read blind. Released files depend on every constant here."""
