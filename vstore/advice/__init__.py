"""`advise`: what each kind of index would cost on a store's rows, and when it would repay that."""
