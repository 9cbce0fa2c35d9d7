"""Every place where we reach into PyTorch, pytest or the standard library, and what depends on it.

A release may move any of these names. The program then runs as before, and the pool is told what it
can no longer check.

A name is `module:attribute.attribute`, or `<object>:attribute` for an object that the caller passes.
`function(parameter)` needs that parameter, and `one|other` needs either.
"""

from __future__ import annotations

import sys

from . import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .protocol import HookLostEvent, HookName

C10D = "torch.distributed.distributed_c10d"
HARNESS = "torch.testing._internal.common_distributed"
NATIVE = "torch:_C._distributed_c10d"
FRAMES = "torch:_C._dynamo.eval_frame"

TABLE: dict[HookName, Hook] = {}


def _has(name: str, objects: dict[str, object]) -> bool:
    root, _, path = name.partition(":")
    path, _, parameter = path.rstrip(")").partition("(")
    try:
        found = objects[root[1:-1]] if root.startswith("<") else sys.modules[root]
        for attribute in path.split("."):
            found = getattr(found, attribute)
        return not parameter or parameter in __import__("inspect").signature(found).parameters
    except Exception:
        return False


class Hook:
    """`optional` are names that only some releases have. `loses` is a clause."""

    def __init__(
        self,
        name: HookName,
        needs: list[str],
        loses: str,
        optional: tuple[str, ...] = (),
        is_check: bool = True,
    ) -> None:
        self.name, self.needs, self.optional = name, needs, optional
        self._loses, self._is_check = loses, is_check
        self.loss: HookLostEvent | None = None
        TABLE[name] = self

    def lose(self, reason: str | Exception) -> None:
        if isinstance(reason, Exception):
            reason = f"its hook raised {type(reason).__name__}: {reason}"
        if not self.loss:
            self.loss = {
                "type": "hookLost",
                "hook": self.name,
                "loses": self._loses,
                "reason": reason,
                "isCheck": self._is_check,
            }
            events.record(self.loss)

    def check(self, **objects: object) -> bool:
        """Says whether the hook can be used, and tells the pool once if it cannot."""
        for need in self.needs:
            if not (self.loss or any(_has(name, objects) for name in need.split("|"))):
                name = need.partition("|")[0].replace(":", ".").replace("<", "").replace(">", "")
                self.lose(f"this release has no {name}")
        return not self.loss

    def attempt(self, action: Callable[[], object], **objects: object) -> bool:
        """Says whether `action` ran to its end."""
        try:
            if self.check(**objects):
                action()
        except Exception as error:
            self.lose(error)
        return not self.loss


def report_losses_again() -> None:
    """For a fork, whose server had nobody to tell."""
    for hook in TABLE.values():
        if hook.loss:
            events.record(hook.loss)


GROUPS = Hook(
    "groups",
    [
        f"{C10D}:_pg_group_ranks",
        f"{C10D}:_pg_names",
        f"{C10D}:_world.pg_group_ranks",
        f"{C10D}:_get_default_group",
        f"{C10D}:ProcessGroup._device_types",
        f"{C10D}:ProcessGroup._get_backend",
        f"{C10D}:ProcessGroup.group_name",
        f"{C10D}:ProcessGroup.group_desc",
    ],
    "PyTorch's groups were not recorded, and their calls were not watched",
    optional=("torch:_C._nccl_version",),
)
MAKING = Hook(
    "making",
    [
        f"{C10D}:init_process_group(world_size)",
        f"{C10D}:_new_process_group_helper(global_ranks_in_group)",
        f"{C10D}:_new_process_group_helper(group_rank)",
    ],
    "A rank that waits in init_process_group or new_group was found only at the timeout",
)
CALLS = Hook(
    "calls",
    [
        "torch:_C._dispatch_keyset_full_after",
        "torch:_C._dispatch_get_all_op_names",
        "torch:_C.DispatchKey.BackendSelect",
        "torch:ops.c10d.send.default._schema",
        f"{NATIVE}.ProcessGroup.unbox",
        f"{NATIVE}.ProcessGroup._end_coalescing",
        f"{NATIVE}.Work.unbox",
        f"{NATIVE}.Work.wait",
        f"{FRAMES}.set_code_exec_strategy|{FRAMES}.skip_code",
    ],
    "PyTorch's calls were not watched",
    optional=(
        f"{FRAMES}._FrameAction",
        f"{FRAMES}._FrameExecStrategy",
        f"{NATIVE}.Backend._abort",
        f"{NATIVE}.Backend._shutdown",
        f"{C10D}:_shutdown_backend",
    ),
)
CALL_TIMEOUTS = Hook(
    "callTimeouts",
    [f"{NATIVE}.Backend.Options._timeout|{NATIVE}.ProcessGroup.Options._timeout"],
    "A group's own timeout was not waited for, nor recognised when it ran out",
)
NATIVE_THREADS = Hook(
    "nativeThreads",
    ["threading:_DummyThread"],
    "The calls of a backward pass on a GPU may not have been checked for their order",
)
DDP_CHECK = Hook(
    "ddpCheck",
    ["torch:distributed._verify_params_across_processes"],
    "An error of DDP's check of the ranks' models was not known to come from a collective",
)
GROUP_COUNT = Hook(
    "groupCount",
    [f"{C10D}:_world.group_count"],
    "Ranks that had made different numbers of groups were not replaced",
)
DEVICE_CHECK = Hook(
    "deviceCheck",
    ["torch.cuda:_initialized"],
    "The GPU was not checked after each case, so a kernel's error may fail a later one",
)
STORE = Hook(
    "store",
    [
        "torch.distributed.rendezvous:_create_c10d_store(hostname)",
        "torch.distributed.rendezvous:_create_c10d_store(port)",
        "torch.distributed.rendezvous:_create_c10d_store(rank)",
        "torch.distributed.rendezvous:_create_c10d_store(world_size)",
    ],
    "The store did not outlive rank 0's group, as it does under torchrun",
    is_check=False,
)
STORE_WAITS = Hook(
    "storeWaits",
    [
        f"{C10D}:Store.wait",
        f"{C10D}:Store.get",
        f"{C10D}:Store.timeout",
        f"{C10D}:PrefixStore.underlying_store",
        f"{C10D}:_get_default_store",
    ],
    "A rank that waited in the store was found only at the timeout, and its key was not named",
    is_check=False,
)
BUFFERS = Hook(
    "buffers",
    [
        "torch:utils._python_dispatch.TorchDispatchMode",
        "torch:_C._len_torch_dispatch_stack",
        "torch:_C._get_dispatch_stack_at",
        "torch:_C._push_on_torch_dispatch_stack",
        "torch:_C._pop_torch_dispatch_stack",
    ],
    "The buffers of asynchronous calls were not checked",
    optional=("torch:_C._cuda_synchronize", "torch:_C.StorageBase._cdata"),
)
VALUES = Hook(
    "values",
    ["torch:_C._DisableTorchDispatch"],
    "The first NaN was not looked for",
)
REPLICAS = Hook(
    "replicas",
    ["torch:_C._DisableTorchDispatch", "torch.optim.optimizer:register_optimizer_step_post_hook"],
    "Replicas were not compared",
    optional=("<dtensor>:_local_tensor",),
)
FIXTURES = Hook(
    "fixtures",
    [f"{C10D}:_world.pg_map", f"{C10D}:_get_default_store", "<request>:_fixturedef"],
    "The fixtures' groups were not made again after a case had destroyed them",
)
CHILD_NAMES = Hook(
    "childNames",
    ["<process>:_target", "<process>:_args"],
    "The children of torch.multiprocessing.spawn were not known as ranks until they made a group",
)
CHILD_ERRORS = Hook(
    "childErrors",
    ["multiprocessing.process:BaseProcess._bootstrap"],
    "The exceptions of multiprocessing's children were not seen",
)
POOL_ERRORS = Hook(
    "poolErrors",
    ["multiprocessing.pool:ExceptionWithTraceback"],
    "The exceptions of a Pool's workers were not seen",
)
EXECUTOR_ERRORS = Hook(
    "executorErrors",
    ["concurrent.futures.process:_ExceptionWithTraceback"],
    "The exceptions of a ProcessPoolExecutor's workers were not seen",
)
TORCH_SPAWN = Hook(
    "torchSpawn",
    ["torch.multiprocessing.spawn:_wrap"],
    "The exceptions of the children of torch.multiprocessing.spawn were not seen",
)
TEST_CLASSES = Hook(
    "testClasses",
    [
        f"{HARNESS}:TEST_SKIPS",
        f"{HARNESS}:MultiProcessTestCase.run_test",
        f"{HARNESS}:MultiProcessTestCase._check_return_codes",
        f"{HARNESS}:MultiProcessTestCase._join_processes",
        f"{HARNESS}:MultiProcContinuousTest|{HARNESS}:MultiProcContinousTest",
    ],
    "In PyTorch's test classes, a crash or a skip of one rank may have gone unnoticed",
    optional=(f"{HARNESS}:MultiProcessTestCase._check_no_test_errors",),
)
PROCESS_STATUSES = Hook(
    "processStatuses",
    ["<case>:processes", "<case>:skip_return_code_checks"],
    "In MultiProcessTestCase, only the exit status of rank 0 was checked",
    optional=("<case>:special_return_code_checks",),
)
CONTINUOUS_TESTS = Hook(
    "continuousTests",
    ["<case>:poison_pill", "<case>:_run_test_given_id", "<case>:_worker_loop"],
    "In MultiProcContinuousTest, one failure may have skipped the cases that follow it",
)
UNITTEST = Hook(
    "unittest",
    ["unittest:TestCase._callTestMethod"],
    "A unittest case's failure was not known before its tearDown, and its children's statuses never",
)
TEARDOWN = Hook(
    "teardown",
    ["<session>:_setupstate.teardown_exact"],
    "The fixtures of classes, modules and the session could not be torn down",
)
RETRIES = Hook(
    "retries",
    ["<item>:_report_sections", "<item>:_fixtureinfo.name2fixturedefs", "<item>:_obj"],
    "A retry may have run with what the attempt before it left",
    optional=("<item>:_instance", "_pytest.subtests:failed_subtests_key"),
)
BYTECODE = Hook(
    "bytecode",
    ["_pytest.assertion.rewrite:_read_pyc", "_pytest.assertion.rewrite:try_makedirs"],
    "A test file that was edited twice in one second may have run as it was before",
)
PYTEST_FILES = Hook(
    "pytestFiles",
    ["<config>:_parser._inidict"],
    "A Reproduce: line may lack the value of an option that is also one of the run's paths",
    optional=("<plugins>:_cov",),
    is_check=False,
)
INI_KEYS = Hook(
    "iniKeys",
    ["<config>:_validate_config_options"],
    "Under --strict-config, an ini key of a conftest.py's may have been refused",
    optional=("<config>:_inicfg",),
    is_check=False,
)
TERMINAL = Hook(
    "terminal",
    ["<writer>:_file"],
    "Each rank printed pytest's own progress and summary",
    optional=("subprocess:_args_from_interpreter_flags",),
    is_check=False,
)
CAPTURE = Hook(
    "capture",
    ["_pytest.capture:TemporaryFile"],
    "What a rank had printed was lost if it crashed or was killed",
    is_check=False,
)
LOG_RECORDS = Hook(
    "logRecords",
    ["<plugin>:report_handler"],
    "A rank's log records were lost if it crashed or was killed",
    is_check=False,
)
TEMP_FOLDERS = Hook(
    "tempFolders",
    ["<config>:_tmp_path_factory._retention_count"],
    "A later session may have removed the tmp_path of an earlier one",
    is_check=False,
)
LOG_FILE = Hook(
    "logFile",
    ["<plugin>:log_file_handler"],
    "The file of --log-file lacks some ranks' records",
    is_check=False,
)
RERUNS = Hook(
    "reruns",
    [
        "pytest_rerunfailures:get_reruns_count",
        "pytest_rerunfailures:get_reruns_delay",
        "pytest_rerunfailures:get_reruns_condition",
    ],
    "A case may have been run again on some ranks alone, by pytest-rerunfailures",
    optional=("pytest_rerunfailures:_is_rerun_path_excluded",),
)
RERUN_FILTERS = Hook(
    "rerunFilters",
    ["pytest_rerunfailures:_should_hard_fail_on_error(excinfo)"],
    "A case may have been run again in spite of only_rerun or rerun_except",
)
FORKED_SPAWN = Hook(
    "forkedSpawn",
    [
        "multiprocessing.popen_spawn_posix:Popen._launch",
        "multiprocessing.popen_spawn_posix:util.spawnv_passfds",
    ],
    "Spawned children were not forked, which takes longer",
    optional=("numpy.random:mtrand._rand._bit_generator._seed_seq",),
    is_check=False,
)
FORKSERVER = Hook(
    "forkserver",
    [
        "multiprocessing.popen_forkserver:Popen._launch",
        "multiprocessing.forkserver:_forkserver._preload_modules",
        "multiprocessing.forkserver:_forkserver._forkserver_pid",
    ],
    "The children of multiprocessing's forkserver imported PyTorch anew, which takes longer",
    is_check=False,
)
FORKSERVER_IMPORT = Hook(
    "forkserverImport",
    [],
    "A child of multiprocessing's forkserver got a PyTorch that had been imported before it started "
    "(with fork: false it imports its own)",
)
