import os

import installed
import torch


def test_says_how_it_began():
    assert installed.RANK in (None, os.environ["RANK"])
    assert os.environ["INSTALLED_SET"] == "by the import"
    how = "fresh" if installed.IMPORTED_BY == os.getpid() else "forked"
    print(how, "version", installed.VERSION, "threads", torch.get_num_threads())
