"""The store: facts as git notes, one locked transaction, and a disposable index."""
