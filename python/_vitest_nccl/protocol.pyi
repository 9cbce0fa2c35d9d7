# `npm run generate` writes this from src/shared/protocol/python-protocol.ts. Do not edit it.
from typing import Literal, TypedDict

from typing_extensions import NotRequired, TypeAlias

class CollectRequest(TypedDict):
    file: str
    args: list[str]
    backend: BackendType
    per: Per
    worldSize: int
    debugger: Literal["here", "elsewhere", None]

BackendType: TypeAlias = Literal["nccl", "host"]

Per: TypeAlias = Literal["rank", "node"]

class DiscoverRequest(TypedDict):
    args: list[str]
    per: Per

class CoverageRequest(TypedDict):
    args: list[str]
    dataFiles: list[str]

PythonMessage: TypeAlias = tuple[Literal["started"], PythonVersions] | tuple[Literal["unforked"], str] | tuple[Literal["configured"], PytestOptions] | tuple[Literal["failed"], PythonError] | tuple[Literal["partEnded"], CasePart] | tuple[Literal["watched"], WatchedParameter] | tuple[Literal["startingWorld"], bool] | tuple[Literal["imported"], list[str]]

class PythonVersions(TypedDict):
    path: str
    version: str
    isForked: bool
    ignoresProbe: bool
    pytestVersion: NotRequired[str]
    pytestError: NotRequired[PythonError]

class PythonError(TypedDict):
    name: str
    message: str
    frames: list[PythonFrame]
    related: list[PythonException]
    waitedMs: NotRequired[float | None]
    subtest: NotRequired[str | None]

class PythonFrame(TypedDict):
    file: str
    line: int
    name: str
    column: NotRequired[int]

class PythonException(TypedDict):
    name: str
    message: str
    frames: list[PythonFrame]

class PytestOptions(TypedDict):
    ignored: list[str]
    maxfail: int
    junitFile: str | None
    hasCoverage: bool

CasePart: TypeAlias = Literal["subtest", "body"]

class WatchedParameter(TypedDict):
    pid: int
    line: ProbeLine

ProbeLine: TypeAlias = HookEvent | HarnessEvent | HookLostEvent | MpiEvent | FailedEvent | DoneEvent | StatusReadEvent | SlowImportEvent | NamedLine | StoreLine | ProbedEvent | ForkedEvent | HelperEvent

HookEvent: TypeAlias = GroupEvent | CallEvent | StageEvent | MakingEvent | MadeEvent | UsedEvent | ReconfiguredEvent | RaisedEvent | TimedWaitEvent | DeviceIdleEvent

class GroupEvent(TypedDict):
    type: Literal["group"]
    group: int
    name: str
    description: str
    madeBy: str
    isWorld: bool
    ranks: list[int]
    classes: list[str]
    worldRank: int
    worldSize: int
    watchesCalls: bool

class CallEvent(TypedDict):
    type: Literal["call"]
    call: int
    operator: str
    group: int
    backend: str
    isOnGpu: bool
    arguments: dict[str, OperatorArgument]
    reduction: NotRequired[str | None]
    site: str
    timeoutMs: float | None
    isUnordered: bool
    inFlight: NotRequired[PythonError]

OperatorArgument: TypeAlias = TensorFacts | int | bool | None | list[OperatorArgument]

class TensorFacts(TypedDict):
    dtype: str
    count: int | None
    width: int
    shape: NotRequired[list[int]]
    strides: NotRequired[list[int]]

class StageEvent(TypedDict):
    type: Literal["stage"]
    calls: list[int]
    stage: Literal["posted", "awaited", "completed"]

class MakingEvent(TypedDict):
    type: Literal["making"]
    kind: str
    ranks: list[int]
    site: str
    timeoutMs: float | None
    world: NotRequired[WorldPlace]

class WorldPlace(TypedDict):
    rank: int
    id: str

class MadeEvent(TypedDict):
    type: Literal["made"]

class UsedEvent(TypedDict):
    type: Literal["used"]
    group: int

class ReconfiguredEvent(TypedDict):
    type: Literal["reconfigured"]
    group: int

class RaisedEvent(TypedDict):
    type: Literal["raised"]

class TimedWaitEvent(TypedDict):
    type: Literal["timedWait"]
    timeoutMs: float

class DeviceIdleEvent(TypedDict):
    type: Literal["deviceIdle"]

class HarnessEvent(TypedDict):
    type: Literal["harness"]
    children: list[int]
    statuses: list[int] | None
    skips: dict[str, str]

class HookLostEvent(TypedDict):
    type: Literal["hookLost"]
    hook: HookName
    loses: str
    reason: str
    isCheck: bool

HookName: TypeAlias = Literal["groups", "making", "calls", "callTimeouts", "nativeThreads", "ddpCheck", "groupCount", "deviceCheck", "virtualGpuCount", "store", "fixtures", "childNames", "childErrors", "poolErrors", "executorErrors", "torchSpawn", "testClasses", "processStatuses", "continuousTests", "unittest", "teardown", "retries", "bytecode", "pytestFiles", "forkedSpawn"]

class MpiEvent(TypedDict):
    type: Literal["mpi"]
    isAlone: bool
    isAskedFor: bool

class FailedEvent(TypedDict):
    type: Literal["failed"]
    error: PythonError
    isFinal: bool

class DoneEvent(TypedDict):
    type: Literal["done"]
    isSkipped: bool

class StatusReadEvent(TypedDict):
    type: Literal["statusRead"]

class SlowImportEvent(TypedDict):
    type: Literal["slowImport"]
    module: str
    durationMs: float

class NamedLine(TypedDict):
    type: Literal["named"]
    parent: int
    name: str
    index: int | None

class StoreLine(TypedDict):
    type: Literal["mayNeedStore"]
    python: str
    path: list[str]

class ProbedEvent(TypedDict):
    type: Literal["probed"]
    hashSeed: int | None

class ForkedEvent(TypedDict):
    type: Literal["forked"]
    reaper: int

class HelperEvent(TypedDict):
    type: Literal["helper"]

PythonAnswer: TypeAlias = Collection | CaseResult | PythonError | Discovery | TorchBuild | int | None

class Collection(TypedDict):
    cases: list[PytestCase]
    deselected: int
    skipReason: NotRequired[str]
    timeout: NotRequired[object]
    exitStatus: NotRequired[int]

class PytestCase(TypedDict):
    name: str
    suites: list[str]
    line: int | None
    marks: list[str]
    timeout: object
    options: dict[str, object]

class CaseResult(TypedDict):
    hasPassed: bool
    skipReason: NotRequired[str]
    hasExited: NotRequired[bool]
    isBroken: NotRequired[bool]
    wouldSkipTheRest: NotRequired[bool]
    usesCuda: bool
    groups: int

class Discovery(TypedDict):
    files: list[str]
    targets: list[int]
    nodeIds: list[str] | None
    verbosity: int
    captures: bool

class TorchBuild(TypedDict):
    cuda: str | None
    hasDistributed: bool

TorchRecord: TypeAlias = TorchFacts | GroupRecord

class TorchFacts(TypedDict):
    version: str
    builtWithNccl: str | None

class GroupRecord(TypedDict):
    pid: int
    name: str
    madeBy: str
    isWorld: bool
    ranks: list[int]
    classes: list[str]

class PythonState(TypedDict):
    python: PythonStacks
    exceptions: list[PythonError]

class PythonStacks(TypedDict):
    main: list[PythonFrame]
    otherThreads: list[list[PythonFrame]]

class ServerSettings(TypedDict):
    address: str
    reaper: str
    modules: list[str]
    readByLibraries: str
    watchesCalls: bool
    servesSpawn: bool
    mostServers: int

ServerMessage: TypeAlias = ServerReady | StaleEvent

class ServerReady(TypedDict):
    type: Literal["ready"]
    obstacle: str | None
    variablesRead: VariablesRead

class VariablesRead(TypedDict):
    names: list[str]
    prefixes: list[str]

class StaleEvent(TypedDict):
    type: Literal["stale"]
