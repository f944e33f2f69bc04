"""Spaces, legs, fusion trees and layouts: a tensor without its numbers."""
