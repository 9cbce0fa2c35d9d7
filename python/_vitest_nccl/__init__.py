"""The part of vitest-pool-nccl that runs inside Python. It reports and obeys, and judges nothing."""
