"""Tables in, frozen findings out. No input, output or plotting."""
