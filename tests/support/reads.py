"""Designs on disk whose reads are counted at the file, without the product's own counter."""

import threading
from types import SimpleNamespace

import numpy as np

import bgpath as bg


class CountedFile:
    """Takes the place of a memory map. It is no array, so nothing can read the file without being counted."""

    flags = SimpleNamespace(aligned=False, f_contiguous=False)  # so that a design asks for copies of its columns

    def __init__(self, array):
        self._array = array
        self._lock = threading.Lock()
        self.shape, self.strides, self.dtype = array.shape, array.strides, array.dtype
        self.passes = 0.0

    def __getitem__(self, key):
        part = self._array[key]
        with self._lock:
            self.passes += part.size / self._array.size
        return part


def counted_npy(file, memory_limit):
    design = bg.prepare(np.load(file, mmap_mode="r"), memory_limit)
    design._X = counted = CountedFile(design._X)
    return design, counted


def counted_plink(file):
    genotypes = bg.Plink(file, "mean")
    design = bg.prepare(genotypes)
    [bed] = genotypes.packed._files
    bed.map = counted = CountedFile(bed.map)
    return design, counted
