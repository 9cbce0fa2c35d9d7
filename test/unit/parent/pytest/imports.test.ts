import { expect, test } from 'vitest'
import { beginsByImporting } from '../../../../src/parent/pytest/imports.ts'

test.for([
  ['import torch', true],
  ['\uFEFFimport torch\r\n', true],
  ['import torch.distributed as dist', true],
  ['import os, numpy as np, torch.nn  # noqa', true],
  ['from torch.nn import Linear', true],
  ['torch = pytest.importorskip("torch")', true],
  ['import torchvision', false],
  ['import os  # os, torch', false],
  ['from mine import os, torch', false],
  ['def test_a():\n    import torch', false],
])('%j imports torch at its top level: %s', ([source, isImported]) => {
  expect(beginsByImporting(['torch'], source, '/nowhere/test_a.py', '/nowhere')).toBe(isImported)
})
