import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { beginsByImporting } from '../../../../src/drivers/pytest/imports.ts'

const root = mkdtempSync(join(tmpdir(), 'nccl-imports-'))
afterAll(() => rmSync(root, { recursive: true }))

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
])('a conftest.py of %j imports torch at its top level: %s', ([source, isImported]) => {
  writeFileSync(join(root, 'conftest.py'), source)
  expect(beginsByImporting(['torch'], [root], root)).toBe(isImported)
})
