"""Each cause is a module whose `fit` weighs it against the same trials. docs/method.md explains the model."""
