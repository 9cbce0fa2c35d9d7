# `npm run generate` writes this from src/shared/protocol/python-protocol.ts. Do not edit it.
from typing import Literal, TypedDict

from typing_extensions import NotRequired, TypeAlias

class CollectRequest(TypedDict):
    args: list[str]
    script: str | None
    terminal: TerminalShape | None
    backend: BackendType
    per: Per
    worldSize: int
    debugger: DebuggerPlace
    worker: WorkerPlace | None
    mpiAddress: str | None
    earlyStarts: EarlyStartSetting | None
    wanted: list[str] | None
    earlierSessions: int
    restarts: int

class TerminalShape(TypedDict):
    width: int
    hasMarkup: bool

BackendType: TypeAlias = Literal["nccl", "host"]

Per: TypeAlias = Literal["rank", "node"]

DebuggerPlace: TypeAlias = Literal["here", "elsewhere", None]

class WorkerPlace(TypedDict):
    id: str
    baseTemp: str

class EarlyStartSetting(TypedDict):
    path: str
    harmless: list[str]

class RunRequest(TypedDict):
    index: int
    next: int | Literal["parent"] | Literal["folder"] | None
    retry: int
    mayBeRetried: bool
    schedule: Schedule | None
    offer: Offer | None

class Schedule(TypedDict):
    ranks: list[int]
    streams: NotRequired[list[int]]
    delayMs: float
    points: list[str] | None

class Offer(TypedDict):
    number: int
    request: CaseRequest

class CaseRequest(TypedDict):
    index: int
    next: int | Literal["parent"] | Literal["folder"] | None
    retry: int
    mayBeRetried: bool
    schedule: Schedule | None

class CoverageRequest(TypedDict):
    args: list[str]
    dataFiles: list[str]

PythonMessage: TypeAlias = tuple[Literal["started"], PythonVersions] | tuple[Literal["unforked"], str] | tuple[Literal["configured"], PytestOptions] | tuple[Literal["mayCollect"], str] | tuple[Literal["wrote"], TerminalText] | tuple[Literal["failed"], Failed] | tuple[Literal["waitForPeers"], None] | tuple[Literal["startingWorld"], bool] | tuple[Literal["timingBody"], bool] | tuple[Literal["deviceChecked"], PythonError | None] | tuple[Literal["imported"], list[str]] | tuple[Literal["readVariables"], list[str]]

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
    values: dict[str, object]
    ignored: list[str]
    targets: list[int]
    junitFile: str | None
    hasCoverage: bool
    dist: str

class TerminalText(TypedDict):
    text: str
    module: str
    hook: str

class Failed(TypedDict):
    error: PythonError
    report: RankReport | None
    isInTeardown: bool
    forbidsRerun: NotRequired[bool]

class RankReport(TypedDict):
    data: SerializedReport
    failure: int | None
    text: str

SerializedReport: TypeAlias = dict[str, object]

PythonAnswer: TypeAlias = Collection | SessionEnd | CaseResult | TorchBuild | int | None

class Collection(TypedDict):
    type: Literal["collected"]
    cases: list[PytestCase]
    deselected: list[str]
    timeout: object
    reports: list[CollectorReport]
    warnings: list[RankWarning]

class PytestCase(TypedDict):
    nodeId: str
    file: str
    name: str
    suites: list[str]
    line: int | None
    location: list[object]
    marks: list[str]
    groups: list[str]
    timeout: object
    timesBodyAlone: bool
    options: dict[str, object]
    reruns: Reruns | None

class Reruns(TypedDict):
    count: int
    delayMs: float
    mostInSession: int | None
    followsTimeout: bool
    followsOtherFault: bool

class CollectorReport(TypedDict):
    data: SerializedReport
    failure: int | None
    text: str
    file: str

class RankWarning(TypedDict):
    category: str
    message: str
    file: str
    line: int
    when: str
    nodeId: str

class SessionEnd(TypedDict):
    type: Literal["ended"]
    status: int
    warnings: list[RankWarning]
    junitProperties: list[list[str]]
    listed: NotRequired[Collection]

class CaseResult(TypedDict):
    reports: list[RankReport]
    warnings: list[RankWarning]
    hasPassed: bool
    skipReason: NotRequired[str]
    stop: NotRequired[Stop]
    wouldSkipTheRest: NotRequired[bool]
    junitAttributes: NotRequired[dict[str, str]]
    junitProperties: NotRequired[list[list[str]]]
    checksDevice: bool
    groups: int

class Stop(TypedDict):
    kind: Literal["shouldfail", "shouldstop", "exit", "interrupt", "internalError"]
    reason: str
    status: int

class TorchBuild(TypedDict):
    cuda: str | None
    hasDistributed: bool

ToFront: TypeAlias = tuple[Literal["configured"], dict[str, object]] | tuple[Literal["wrote"], TerminalText] | tuple[Literal["printed"], Printed] | tuple[Literal["warned"], list[RankWarning]] | tuple[Literal["collected"], FrontCollection] | tuple[Literal["attempted"], FrontAttempt] | tuple[Literal["caseStarted"], int] | tuple[Literal["failedOutside"], SerializedReport] | tuple[Literal["ended"], RunEnd] | tuple[Literal["finished"], int]

class Printed(TypedDict):
    stream: Literal["stdout", "stderr"]
    text: str

class FrontCollection(TypedDict):
    cases: list[FrontCase]
    deselected: list[str]
    reports: list[SerializedReport]

class FrontCase(TypedDict):
    nodeId: str
    file: str
    name: str
    suites: list[str]
    location: list[object]

class FrontAttempt(TypedDict):
    reports: list[SerializedReport]
    warnings: list[RankWarning]
    junitAttributes: dict[str, str]
    junitProperties: list[list[str]]

class RunEnd(TypedDict):
    stop: Stop | None
    summary: list[TerminalText | Printed]
    junitProperties: list[list[str]]
    coverageFiles: list[str]
    isShown: bool
    listed: FrontCollection

FromFront: TypeAlias = tuple[Literal["run"], FrontRequest] | tuple[Literal["stop"], Stop] | tuple[Literal["interrupt"], None] | tuple[Literal["finish"], int]

class FrontRequest(TypedDict):
    flags: dict[str, str]
    ini: dict[str, str]
    iniFile: str | None
    xdist: XdistRequest
    args: list[str]
    command: list[str]
    python: list[str]
    script: str | None
    terminal: TerminalShape
    paths: list[str]
    junitFile: str | None
    isListing: bool
    isStepwise: bool

class XdistRequest(TypedDict):
    count: str | None
    most: int | None

ProbeLine: TypeAlias = HookEvent | HarnessEvent | HookLostEvent | MpiEvent | FailedEvent | DoneEvent | StatusReadEvent | VariablesEvent | DelayedEvent | StreamUsedEvent | SlowImportEvent | NamedLine | StoreLine | ProbedEvent | ForkedEvent | HelperEvent | PartEndedEvent | StartedEarlyEvent

HookEvent: TypeAlias = SanitizerEvent | GroupEvent | CallEvent | StageEvent | MakingEvent | MadeEvent | UsedEvent | ReconfiguredEvent | RaisedEvent | TimedWaitEvent | DeviceIdleEvent

SanitizerEvent: TypeAlias = BufferEvent | NonFiniteEvent | ReplicasEvent

class BufferEvent(TypedDict):
    type: Literal["touched"]
    call: CallPlace
    isOutput: bool
    by: CallPlace
    isByCall: bool
    isWrite: bool

class CallPlace(TypedDict):
    operator: str
    site: str

class NonFiniteEvent(TypedDict):
    type: Literal["nonFinite"]
    call: CallPlace
    value: Literal["a NaN", "an infinity"]
    count: int
    atMs: float

class ReplicasEvent(TypedDict):
    type: Literal["replicas"]
    ranks: list[int]
    model: int
    step: int
    site: str
    digests: dict[str, int]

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
    isDdps: NotRequired[bool]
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

HookName: TypeAlias = Literal["groups", "making", "calls", "callTimeouts", "nativeThreads", "ddpCheck", "groupCount", "deviceCheck", "store", "fixtures", "childNames", "childErrors", "poolErrors", "executorErrors", "torchSpawn", "testClasses", "processStatuses", "continuousTests", "unittest", "teardown", "retries", "bytecode", "pytestFiles", "iniKeys", "terminal", "capture", "logRecords", "logFile", "tempFolders", "rerunFilters", "reruns", "storeWaits", "buffers", "values", "replicas", "forkedSpawn", "forkserver", "forkserverImport"]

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

class VariablesEvent(TypedDict):
    type: Literal["variables"]
    variables: dict[str, str]

class DelayedEvent(TypedDict):
    type: Literal["delayed"]
    point: str

class StreamUsedEvent(TypedDict):
    type: Literal["streamUsed"]
    number: int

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

class PartEndedEvent(TypedDict):
    type: Literal["partEnded"]
    part: CasePart
    logBytes: int

CasePart: TypeAlias = Literal["subtest", "body"]

class StartedEarlyEvent(TypedDict):
    type: Literal["startedEarly"]
    after: int
    stdout: int
    stderr: int
    records: int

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
    wait: OutsideWait | None

class PythonStacks(TypedDict):
    main: list[PythonFrame]
    otherThreads: list[list[PythonFrame]]

OutsideWait: TypeAlias = StoreEvent | LockEvent | ChildrenEvent

class StoreEvent(TypedDict):
    type: Literal["store"]
    keys: list[str]
    isRanksOwn: bool
    waitedMs: float
    timeoutMs: float | None

class LockEvent(TypedDict):
    type: Literal["lock"]
    path: str
    isPolling: bool
    holder: NotRequired[int]

class ChildrenEvent(TypedDict):
    type: Literal["children"]
    timeoutMs: float | None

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
