"""Convolution, STFTs and other functions of signals."""
