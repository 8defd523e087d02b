"""A local language model on llama.cpp."""
