"""Every `airflow.*` name of 1.10, 2 and 3, and what it stands for.

A key lists modules, less the leading `airflow.`. Each of its lines reads `source: Name Other=Ours ...`, where a source
that starts with a dot lies in this package, and `*` takes all that the source has. A module under `providers`, other
than `providers.standard`, is used only if the provider's real package does not have it.
"""

_DAG = ".sdk.dag: DAG"
_OPERATOR = ".sdk.operator: BaseOperator"
_CHAINS = ".sdk.dependencies: chain chain_linear cross_downstream"
_LABELS = ".sdk.dependencies: EdgeModifier Label"
_LINK = ".sdk.plugins: BaseOperatorLink"
_PLUGIN = ".sdk.plugins: AirflowPlugin=Plugin"
_CONNECTION = ".compat.database.queryable: Connection"
_VARIABLE = ".compat.database.queryable: Variable"
_SDK_VARIABLE = ".compat.database.queryable: Variable=SdkVariable"
_RUN = ".compat.database.queryable: DagRun"
_MODELS = ".compat.database.models:"
_SESSIONS = ".compat.database.sessions: create_session provide_session NEW_SESSION"
_CHORES = ".compat.database.chores:"
_SERVICES = ".compat.providers.services:"
_HOOK = ".sdk.hooks: BaseHook"
_PARAMS = ".sdk.params: Param ParamsDict DagParam"
_XCOM = ".compat.database.queryable: XCom XComModel=XCom XCOM_RETURN_KEY"
_BASE_XCOM = ".compat.xcom_backends: BaseXCom"
_XCOM_ARG = ".sdk.xcom_arg: XComArg PlainXComArg"
_MAPPED = ".sdk.mapped: MappedOperator OperatorPartial"
_GROUPS = ".sdk.groups: TaskGroup MappedTaskGroup"
_CONTEXT = ".sdk.context: Context get_current_context"
_INSTANCES = ".compat.database.queryable: TaskInstance TaskInstanceKey"
_SKIPS = ".operators.branch: SkipMixin"
_NOTIFIER = ".sdk.notifiers: BaseNotifier"
_ASSETS = ".sdk.assets: Asset AssetAccessControl AssetAlias AssetAll AssetAny AssetWatcher BaseAsset Metadata"
_ASYNC = ".operators.asynchronous: BaseAsyncOperator"
_INTERVALS = ".sdk.timetables: CronDataIntervalTimetable DeltaDataIntervalTimetable"
_TRIGGER_TIMETABLES = ".sdk.timetables: CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable"
_DATASETS = ".sdk.assets: Dataset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny BaseDataset=BaseAsset"
_STATES = ".model.states: DagRunState=RunState TaskInstanceState=TaskState"
_TRIGGER_RULE = ".model.rules: TriggerRule"
_EXCEPTIONS = ".sdk.exceptions: *"
_RARE_EXCEPTIONS = ".compat.rare_exceptions: *"
_CONF = ".sdk.configuration: conf"
_DECORATORS = ".decorators: task task_group result setup teardown"
_SDK_DAG_DECORATOR = ".decorators.dags: dag=sdk_dag"
_DECORATOR_BASES = ".decorators.base: DecoratedOperator get_unique_task_id task_decorator_factory"
_DECORATOR_TYPE = ".decorators.tasks: TaskDecorator"
_DAG_BAG = ".runtime.dagbag: DagBag"
_SENSOR = ".sensors.base: BaseSensorOperator PokeReturnValue poke_mode_only"
_BRANCH = ".operators.branch: BaseBranchOperator BranchMixIn"
_BASH = ".operators.bash: BashOperator"
_PYTHON = ".operators.python: PythonOperator BranchPythonOperator ShortCircuitOperator"
_EMPTY = ".operators.empty: EmptyOperator DummyOperator=EmptyOperator"
_EMAIL = ".operators.email: EmailOperator"
_TRIGGER_RUN = ".operators.trigger_dagrun: TriggerDagRunOperator"
_EXTERNAL_TASK = ".sensors.external_task: ExternalTaskSensor ExternalTaskMarker"
_STORAGE = ".sdk.storage: ObjectStoragePath"
_SQL_SENSOR = ".sensors.sql: SqlSensor"
_OLD_SENSORS = (_SENSOR, _EXTERNAL_TASK, _SQL_SENSOR, ".sensors.temporal: TimeSensor TimeDeltaSensor")
_DEADLINE_CALLBACKS = ".sdk.callbacks: AsyncCallback SyncCallback"
_DEADLINES = ".sdk.deadlines: BaseDeadlineReference DeadlineAlert DeadlineReference deadline_reference"
_MAPPERS = (
    ".model.partitions.mappers: PartitionMapper RollupMapper is_rollup",
    ".model.partitions.mappers: AllowedKeyMapper ChainMapper FixedKeyMapper IdentityMapper ProductMapper",
)
_TEMPORAL_MAPPERS = (
    ".model.partitions.temporal: StartOfHourMapper StartOfDayMapper StartOfWeekMapper StartOfMonthMapper",
    ".model.partitions.temporal: StartOfQuarterMapper StartOfYearMapper FanOutMapper",
)
_WINDOWS = (
    ".model.partitions.windows: Window HourWindow DayWindow WeekWindow MonthWindow QuarterWindow YearWindow",
    ".model.partitions.windows: SegmentWindow WaitForAll MinimumCount",
)
_PARTITIONED = ".sdk.partitions: PartitionedAssetTimetable PartitionedAtRuntime"
_CRON_PARTITIONS = ".sdk.partitions: CronPartitionTimetable"
_SDK = (
    *(*_MAPPERS, *_TEMPORAL_MAPPERS, *_WINDOWS, _PARTITIONED, _CRON_PARTITIONS),
    *(_DEADLINE_CALLBACKS, _DEADLINES),
    *(_OPERATOR, _CHAINS, _LABELS, _LINK, _CONNECTION, _SDK_VARIABLE, _HOOK, _PARAMS, _XCOM_ARG, _GROUPS, _CONTEXT),
    *(_NOTIFIER, _ASSETS, _STATES, _TRIGGER_RULE, _DECORATORS, _SENSOR, _STORAGE),
    *(_ASYNC, _BRANCH, _SKIPS, _CONF, _INTERVALS, _TRIGGER_TIMETABLES),
    ".sdk.timetables: AssetOrTimeSchedule EventsTimetable",
    _BASE_XCOM,
    ".compat.database.queryable: TaskInstance",
    ".sdk: macros",
    ".sdk.dag: DAG=SdkDAG",
    ".decorators: asset",
    _SDK_DAG_DECORATOR,
    ".sdk.templating: literal",
    ".compat.enums: WeightRule",
    ".compat.utilities: get_parsing_context",
)


def _standard(*modules: str) -> str:
    """Airflow 3 moved these modules from the core to the standard provider."""
    return " ".join(f"{module} providers.standard.{module}" for module in modules)


def _decorator(module: str, function: str, operator: str) -> dict[str, tuple[str, ...]]:
    lines = (f".compat.standard_decorators: {function}_task", f".decorators.operators: {operator}")
    return {_standard(f"decorators.{module}"): lines}


def _partition_mappers(*modules: str) -> str:
    """Airflow 3 has each of these modules twice: for its scheduler, and for authors."""
    return " ".join(f"partition_mappers.{module} sdk.definitions.partition_mappers.{module}" for module in modules)


TABLE: dict[str, tuple[str, ...]] = {
    "": (
        *(_DAG, _XCOM_ARG, _CONF),
        ".sdk.assets: Asset Dataset",
        ".sdk.exceptions: AirflowException",
        ".compat.version: __version__=version",
    ),
    "version": (".compat.version: version",),
    "providers.standard.version_compat": (".compat.version: *",),
    "settings configuration sdk.configuration": (".compat.settings: *",),
    "settings": (".compat.database.sessions: Session engine",),
    "configuration": (".sdk.exceptions: AirflowConfigException",),
    "exceptions sdk.exceptions": (_EXCEPTIONS, _RARE_EXCEPTIONS),
    "providers.standard.exceptions": (
        *(_EXCEPTIONS, _RARE_EXCEPTIONS),
        ".operators.human: HITLRejectException",
        ".sensors.external_task: AirflowExternalTaskSensorException ExternalDagDeletedError=ExternalTaskNotFoundError",
        ".sdk.exceptions: DuplicateStateError=InvalidDefinition",
        ".sensors.external_task: ExternalTaskFailedError ExternalTaskNotFoundError",
        ".sensors.external_task: ExternalTaskGroupFailedError=ExternalTaskFailedError",
        ".sensors.external_task: ExternalDagFailedError=ExternalTaskFailedError",
        ".sensors.external_task: ExternalTaskGroupNotFoundError=ExternalTaskNotFoundError",
        ".sensors.external_task: ExternalDagNotFoundError=ExternalTaskNotFoundError",
    ),
    "macros sdk.execution_time.macros": (".sdk.macros: *",),
    "plugins_manager sdk.plugins_manager": (_PLUGIN,),
    "listeners policies": (".sdk.plugins: hookimpl",),
    "task.priority_strategy": (".sdk.plugins: PriorityWeightStrategy",),
    # Airflow 1.10 and 2: the model.
    "models": (
        *(_DAG, _OPERATOR, _LINK, _CONNECTION, _VARIABLE, _PARAMS, _XCOM, _MAPPED, _INSTANCES, _SKIPS, _DAG_BAG),
        _RUN,
        f"{_MODELS} DagModel DagTag Log Pool RenderedTaskInstanceFields SlaMiss TaskFail TaskReschedule",
        f"{_MODELS} ImportError=ParseImportError",
        ".compat.database.actions: clear_task_instances",
        ".sdk.operator: Operator=BaseOperator",
    ),
    "models.dag": (_DAG, ".decorators: dag", ".compat.utilities: DagStateChangeCallback"),
    "models.dagbag dag_processing.dagbag": (_DAG_BAG,),
    "models.dagrun": (_RUN,),
    "models.baseoperator sdk.bases.operator": (_OPERATOR, _CHAINS, _LINK, _MAPPED),
    "models.abstractoperator": (
        ".sdk.operator: AbstractOperator=BaseOperator",
        ".compat.utilities: TaskStateChangeCallback",
    ),
    "models.operator": (".sdk.operator: Operator=BaseOperator",),
    "models.baseoperatorlink sdk.bases.operatorlink": (_LINK,),
    "models.mappedoperator sdk.definitions.mappedoperator": (_MAPPED,),
    "models.connection sdk.definitions.connection": (_CONNECTION,),
    "models.variable": (_VARIABLE,),
    "models.param sdk.definitions.param": (_PARAMS,),
    "models.skipmixin sdk.bases.skipmixin providers.standard.utils.skipmixin": (_SKIPS,),
    "models.taskinstance models.taskinstancekey": (_INSTANCES, _CONTEXT),
    "models.taskmixin sdk.definitions._internal.mixins": (
        ".sdk.dependencies: DependencyMixin=Node TaskMixin=Node",
        ".sdk.templating: ResolveMixin=Resolvable",
    ),
    "models.xcom utils.xcom sdk.execution_time.xcom sdk.bases.xcom": (_XCOM, ".sdk.xcom: LazyXComAccess=LazySequence"),
    "models models.xcom": (".compat.xcom_backends: BaseXCom=ModelBaseXCom",),
    "sdk.execution_time.xcom sdk.bases.xcom": (_BASE_XCOM,),
    "utils.json": (".compat.xcom_backends: XComDecoder XComEncoder",),
    "serialization.serde sdk.serde": (".compat.xcom_backends: deserialize serialize",),
    "models.xcom_arg sdk.definitions.xcom_arg": (_XCOM_ARG,),
    "decorators": (_DECORATORS, ".decorators: dag", _DECORATOR_TYPE),
    "decorators.setup_teardown sdk.definitions.decorators.setup_teardown": (
        ".decorators.tasks: context_wrapper setup_task=setup teardown_task=teardown",
    ),
    "decorators.base sdk.bases.decorator": (
        *(_DECORATOR_BASES, _DECORATOR_TYPE),
        ".decorators.base: Task is_decorated_task",
        ".sdk.mapped: DecoratedMappedOperator=MappedOperator",
        ".operators.asynchronous: is_async_callable",
        ".operators.callables: determine_kwargs",
        ".compat.utilities: KeywordParameters",
    ),
    "decorators.condition sdk.definitions.decorators.condition": (".compat.standard_decorators: run_if skip_if",),
    **_decorator("bash", "bash", "_BashDecoratedOperator"),
    **_decorator("branch_external_python", "branch_external_python", "_BranchExternalPythonDecoratedOperator"),
    **_decorator("branch_python", "branch", "_BranchPythonDecoratedOperator"),
    **_decorator("branch_virtualenv", "branch_virtualenv", "_BranchPythonVirtualenvDecoratedOperator"),
    **_decorator("external_python", "external_python", "_PythonExternalDecoratedOperator"),
    **_decorator("python", "python", "_PythonDecoratedOperator"),
    **_decorator("python_virtualenv", "virtualenv", "_PythonVirtualenvDecoratedOperator"),
    **_decorator("sensor", "sensor", "DecoratedSensorOperator"),
    **_decorator("short_circuit", "short_circuit", "_ShortCircuitDecoratedOperator"),
    "datasets": (_DATASETS,),
    "datasets.metadata sdk.definitions.asset.metadata": (".sdk.assets: Metadata",),
    "notifications.basenotifier sdk.bases.notifier": (_NOTIFIER,),
    "hooks hooks.base hooks.base_hook sdk.bases.hook": (_HOOK,),
    # Airflow's database.
    "utils.session utils.db": (_SESSIONS,),
    "models.dag models.dagmodel": (f"{_MODELS} DagModel DagTag", ".compat.database.actions: get_last_dagrun", _RUN),
    "models.taskinstance": (".compat.database.actions: clear_task_instances", _STATES, _RUN),
    "models.errors": (f"{_MODELS} ParseImportError ImportError=ParseImportError",),
    "models.log": (f"{_MODELS} Log",),
    "models.pool": (f"{_MODELS} Pool",),
    "models.renderedtifields": (f"{_MODELS} RenderedTaskInstanceFields",),
    "models.serialized_dag": (f"{_MODELS} SerializedDagModel",),
    "models.slamiss": (f"{_MODELS} SlaMiss",),
    "models.taskfail": (f"{_MODELS} TaskFail",),
    "models.taskreschedule": (f"{_MODELS} TaskReschedule",),
    "jobs jobs.base_job jobs.job": (f"{_MODELS} Job BaseJob=Job",),
    "api.common.trigger_dag api.common.experimental.trigger_dag": (".compat.database.actions: trigger_dag",),
    "api.common.delete_dag api.common.experimental.delete_dag": (f"{_CHORES} delete_dag",),
    "api.common.mark_tasks api.common.experimental.mark_tasks": (
        f"{_CHORES} set_dag_run_state_to_failed set_dag_run_state_to_queued set_dag_run_state_to_success",
    ),
    "utils.db": (f"{_CHORES} merge_conn",),
    "utils.db_cleanup": (f"{_CHORES} run_cleanup",),
    "utils.log.log_reader": (f"{_CHORES} TaskLogReader",),
    "api.client.local_client": (".compat.database.actions: Client",),
    # What providers ask of a core.
    "providers_manager": (".compat.providers.manager: ProvidersManager HookInfo", ".sdk.providers: ProviderInfo"),
    "sdk.providers_manager_runtime": (".compat.providers.manager: ProvidersManagerTaskRuntime=ProvidersManager",),
    "secrets secrets.base_secrets sdk.bases.secrets_backend": (f"{_SERVICES} BaseSecretsBackend",),
    "secrets.environment_variables": (".compat.secrets: EnvironmentVariablesBackend",),
    "secrets.local_filesystem": (".compat.secrets: LocalFilesystemBackend load_connections_dict load_variables",),
    "secrets.metastore": (".compat.secrets: MetastoreBackend",),
    "lineage.hook sdk.lineage": (
        f"{_SERVICES} get_hook_lineage_collector NoOpCollector HookLineageCollector=NoOpCollector",
    ),
    "providers.common.compat.assets": (_ASSETS,),
    "stats observability.stats sdk.observability.stats": (".sdk.stats: Stats",),
    "utils.deprecation_tools": (f"{_SERVICES} add_deprecated_classes",),
    _standard("utils.python_virtualenv"): (f"{_SERVICES} write_python_script",),
    _standard("operators.python"): (f"{_SERVICES} _SERIALIZERS=SERIALIZERS",),
    "sdk.definitions._internal.types serialization.definitions.notset": (
        ".sdk.arguments: NOTSET ArgNotSet SET_DURING_EXECUTION=NOTSET",
        ".compat.utilities: is_arg_set",
    ),
    "utils.timeout sdk.execution_time.timeout": (".compat.utilities: timeout",),
    "utils.yaml sdk.yaml": ("yaml: *",),
    # Airflow 3.
    "sdk": (*_SDK, ".compat.version: __version__=version"),
    "sdk.definitions.callback": (f"{_DEADLINE_CALLBACKS} Callback",),
    "sdk.definitions.deadline": (".sdk.deadlines: *", ".sdk.deadlines: DeadlineReferenceType=BaseDeadlineReference"),
    "models.deadline": (".sdk.deadlines: ReferenceModels DeadlineReferenceType=BaseDeadlineReference",),
    "triggers.callback": (".triggers.callback: CallbackTrigger",),
    "sdk sdk.definitions.retry_policy": (
        ".sdk.retry_policy: ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule",
    ),
    "sdk sdk.bases.resumablejobmixin": (".sdk.resumable: ResumableJobMixin",),
    "sdk sdk.execution_time.context": (".sdk.state: NEVER_EXPIRE",),
    "sdk.execution_time.context sdk.definitions.context": (
        ".sdk.state: AssetStateStoreAccessor AssetStateStoreAccessors TaskStateStoreAccessor",
    ),
    "state sdk.state sdk._shared.state": (".sdk.state_backend: AssetScope BaseStoreBackend StoreScope TaskScope",),
    "sdk.definitions.dag": (".sdk.dag: DAG=SdkDAG", _SDK_DAG_DECORATOR),
    "sdk.definitions.variable": (_SDK_VARIABLE,),
    "sdk.bases.operator": (f"{_ASYNC} event_loop",),
    "sdk.definitions._internal.abstractoperator": (
        ".sdk.operator: AbstractOperator=BaseOperator",
        ".compat.utilities: TaskStateChangeCallback",
    ),
    "sdk.definitions._internal.templater": (".sdk.templating: LiteralValue Templater",),
    "sdk.definitions.asset": (
        _ASSETS,
        _DATASETS,
        ".sdk.assets: AssetRef=AssetReference AssetNameRef AssetUriRef Model",
    ),
    "sdk.definitions.asset.access_control": (".sdk.assets: AssetAccessControl",),
    "sdk.definitions.asset.decorators": (".decorators: asset",),
    "sdk.definitions.decorators": (_DECORATORS, _SDK_DAG_DECORATOR, f"{_DECORATOR_TYPE} TaskDecoratorCollection"),
    "sdk.types": (
        _INSTANCES,
        ".sdk.instances: RuntimeTaskInstanceProtocol=TaskInstance DagRunProtocol=DagRun",
        ".sdk.operator: Operator=BaseOperator",
        ".sdk.asset_events: OutletEventAccessorProtocol=OutletEvent OutletEventAccessorsProtocol=OutletEvents",
    ),
    "sdk.api.datamodels._generated": (_STATES, _TRIGGER_RULE, ".sdk.schedule: DagRunType", ".compat.enums: WeightRule"),
    "sdk.execution_time.task_runner": (".sdk.instances: RuntimeTaskInstance=TaskInstance",),
    "sdk.execution_time.context": (
        ".sdk.asset_events: TriggeringAssetEventsAccessor=TriggeringEvents",
        ".sdk.asset_events: InletEventsAccessors=InletEvents OutletEventAccessors=OutletEvents",
        ".sdk.asset_events: InletEventsAccessor=EventList OutletEventAccessor=OutletEvent",
        ".sdk.context: set_current_context",
        ".compat.utilities: context_get_outlet_events",
    ),
    "sdk.execution_time.comms": (
        ".sdk.asset_events: AssetEventDagRunReferenceResult=AssetEvent AssetEventResult=AssetEvent",
    ),
    "providers.common.compat.sdk": (
        *(*_SDK, _XCOM, _MAPPED, _PLUGIN, _INSTANCES, _DECORATOR_BASES, _EXCEPTIONS, _RARE_EXCEPTIONS),
        ".sdk: timezone",
    ),
    # Timetables.
    "timetables.base": (
        ".sdk.timetables: DagRunInfo DataInterval TimeRestriction Timetable",
        ".sdk.partitions: PartitionMapperInfo",
    ),
    "sdk.bases.timetable": (".sdk.timetables: BaseTimetable=Timetable",),
    "timetables.interval sdk.definitions.timetables.interval": (_INTERVALS,),
    "timetables.trigger sdk.definitions.timetables.trigger": (_TRIGGER_TIMETABLES, _CRON_PARTITIONS),
    "timetables.events sdk.definitions.timetables.events": (".sdk.timetables: EventsTimetable",),
    "timetables.simple sdk.definitions.timetables.simple": (
        ".sdk.timetables: NullTimetable OnceTimetable ContinuousTimetable",
        ".sdk.timetables: AssetTriggeredTimetable DatasetTriggeredTimetable",
    ),
    "timetables.assets timetables.datasets sdk.definitions.timetables.assets": (
        ".sdk.timetables: AssetOrTimeSchedule DatasetOrTimeSchedule AssetTriggeredTimetable",
    ),
    "timetables._cron sdk.definitions.timetables._cron": (".sdk.timetables: CronMixin",),
    "timetables._delta sdk.definitions.timetables._delta": (".sdk.timetables: DeltaMixin",),
    # Partitions.
    "timetables.simple sdk.definitions.timetables.assets": (_PARTITIONED,),
    "partition_mappers": (*_MAPPERS, *_TEMPORAL_MAPPERS, *_WINDOWS),
    _partition_mappers("base", "allowed_key", "chain", "fixed_key", "identity", "product"): _MAPPERS,
    _partition_mappers("temporal"): (
        *_TEMPORAL_MAPPERS,
        ".model.partitions.temporal: _BaseTemporalMapper=TemporalMapper",
    ),
    _partition_mappers("window", "wait_policy"): (
        *_WINDOWS,
        ".model.partitions.windows: WaitPolicy PartitionSatisfaction",
    ),
    # Operators.
    "operators": (_OPERATOR, _BASH, _PYTHON, _EMPTY, _EMAIL, _TRIGGER_RUN, *_OLD_SENSORS),
    f"{_standard('operators.bash')} operators.bash_operator": (_BASH,),
    f"{_standard('operators.python')} operators.python_operator": (
        *(_PYTHON, _CONTEXT),
        ".operators.virtualenv: PythonVirtualenvOperator ExternalPythonOperator is_venv_installed",
        ".operators.virtualenv: BranchPythonVirtualenvOperator BranchExternalPythonOperator",
        ".decorators: task",
    ),
    f"{_standard('operators.empty')} operators.dummy operators.dummy_operator": (_EMPTY,),
    _standard("operators.smooth"): (".operators.empty: SmoothOperator",),
    f"{_standard('operators.branch')} operators.branch_operator sdk.bases.branch": (_BRANCH,),
    _standard("operators.datetime"): (".operators.calendar: BranchDateTimeOperator",),
    _standard("operators.weekday"): (".operators.calendar: BranchDayOfWeekOperator",),
    f"{_standard('operators.latest_only')} operators.latest_only_operator": (
        ".operators.calendar: LatestOnlyOperator",
    ),
    f"{_standard('operators.trigger_dagrun')} operators.dagrun_operator": (
        f"{_TRIGGER_RUN} TriggerDagRunLink DagRunOrder DagIsPaused XCOM_RUN_ID XCOM_LOGICAL_DATE_ISO",
    ),
    "operators.email operators.email_operator providers.smtp.operators.smtp": (_EMAIL,),
    "operators.subdag operators.subdag_operator": (".operators.subdag: SubDagOperator SkippedStatePropagationOptions",),
    _standard("hooks.subprocess"): (".operators.processes: SubprocessHook SubprocessResult",),
    f"{_standard('hooks.filesystem')} contrib.hooks.fs_hook": (".sensors.filesystem: FSHook",),
    _standard("hooks.package_index"): (".operators.package_index: PackageIndexHook",),
    # Sensors.
    "providers.standard.sensors.asset": (
        ".sensors.assets: AssetEventSensor AssetEventTimeBound",
        ".sensors.assets: DataIntervalEnd DataIntervalStart LogicalDate RunAfter RunStart",
    ),
    "sensors operators.sensors": _OLD_SENSORS,
    "sensors.base sensors.base_sensor_operator sdk.bases.sensor": (_SENSOR,),
    f"{_standard('sensors.bash')} contrib.sensors.bash_sensor": (".sensors.bash: BashSensor",),
    f"{_standard('sensors.python')} contrib.sensors.python_sensor": (".sensors.python: PythonSensor",),
    f"{_standard('sensors.filesystem')} contrib.sensors.file_sensor": (".sensors.filesystem: FileSensor",),
    f"{_standard('sensors.external_task')} sensors.external_task_sensor": (f"{_EXTERNAL_TASK} ExternalDagLink",),
    f"{_standard('sensors.date_time')} sensors.date_time_sensor": (
        ".sensors.temporal: DateTimeSensor DateTimeSensorAsync",
    ),
    f"{_standard('sensors.time_delta')} sensors.time_delta_sensor": (
        ".sensors.temporal: TimeDeltaSensor TimeDeltaSensorAsync WaitSensor",
    ),
    "sensors.time_sensor providers.standard.sensors.time": (".sensors.temporal: TimeSensor TimeSensorAsync",),
    f"{_standard('sensors.weekday')} contrib.sensors.weekday_sensor": (".sensors.temporal: DayOfWeekSensor",),
    "sensors.sql sensors.sql_sensor providers.common.sql.sensors.sql": (_SQL_SENSOR,),
    # Triggers.
    "triggers.base": (
        ".triggers.base: BaseTrigger BaseEventTrigger StartTriggerArgs TriggerEvent",
        ".triggers.base: BaseTaskEndEvent TaskSuccessEvent TaskFailedEvent TaskSkippedEvent",
    ),
    _standard("triggers.temporal"): (".triggers.temporal: DateTimeTrigger TimeDeltaTrigger",),
    _standard("triggers.file"): (".triggers.file: FileTrigger FileDeleteTrigger DirectoryFileDeleteTrigger",),
    "triggers.testing": (".triggers.testing: FailureTrigger SuccessTrigger",),
    "triggers.shared_stream": (
        ".triggers.shared_stream: AckTimeout AdvanceItem AdvanceOutcome SharedStreamProducer",
        ".triggers.shared_stream: reject_shared_stream_event",
    ),
    _standard("triggers.external_task"): (".triggers.external_task: WorkflowTrigger DagStateTrigger",),
    # Utilities.
    "utils.timezone sdk.timezone": (".sdk.timezone: *",),
    "utils.context sdk.definitions.context": (_CONTEXT, ".compat.utilities: context_merge get_parsing_context"),
    "utils.dag_parsing_context": (".compat.utilities: get_parsing_context",),
    "utils.dates": (".compat.utilities: days_ago", ".model.cron: cron_presets=PRESETS", "datetime: datetime timedelta"),
    "utils utils.decorators": (".compat.utilities: apply_defaults",),
    "utils.edgemodifier sdk.definitions.edges": (_LABELS,),
    "utils.email": (
        ".sdk.email: send_email send_email_smtp send_mime_email send_MIME_email=send_mime_email",
        ".sdk.email: build_mime_message get_email_address_list",
    ),
    "utils.file": ("tempfile: TemporaryDirectory", ".compat.rare_utilities: mkdirs"),
    "utils.hashlib_wrapper": (".compat.utilities: md5",),
    "utils.helpers": (
        _CHAINS,
        ".compat.utilities: as_flattened_list as_tuple at_most_one chunks convert_camel_to_snake exactly_one",
        ".compat.utilities: is_container merge_dicts prune_dict validate_key",
    ),
    "utils.log.logging_mixin sdk.definitions._internal.logging_mixin": (".sdk.log: LoggingMixin",),
    "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": (
        ".compat.utilities: amask_secret mask_secret redact",
    ),
    "utils.module_loading sdk.module_loading": (
        ".sdk.providers: import_string",
        f"{_SERVICES} iter_namespace qualname",
    ),
    "utils.operator_helpers sdk.execution_time.context": (
        ".operators.callables: determine_kwargs make_kwargs_callable",
        ".compat.utilities: context_to_airflow_vars KeywordParameters AIRFLOW_VAR_NAME_FORMAT_MAPPING",
    ),
    "utils.platform": ("getpass: getuser",),
    "utils.process_utils": (".compat.utilities: patch_environ", ".compat.rare_utilities: execute_in_subprocess"),
    "utils.state": (_STATES, ".compat.enums: State TerminalTIState"),
    "utils.strings": (".compat.utilities: to_boolean",),
    "utils.task_group sdk.definitions.taskgroup": (_GROUPS,),
    "utils.template sdk.definitions.template": (".sdk.templating: literal",),
    "utils.trigger_rule task.trigger_rule": (_TRIGGER_RULE,),
    "utils.types": (
        ".sdk.arguments: NOTSET ArgNotSet",
        ".sdk.schedule: DagRunType",
        ".compat.enums: DagRunTriggeredByType",
    ),
    f"{_standard('utils.weekday')} contrib.utils.weekday": (".operators.calendar: WeekDay",),
    "io.path sdk.io sdk.io.path": (_STORAGE,),
    "providers.standard.operators.hitl": (
        ".operators.human: ApprovalOperator HITLBranchOperator HITLEntryOperator HITLOperator request_input",
    ),
    "utils.dag_cycle_tester": (".compat.rare_utilities: check_cycle test_cycle=check_cycle",),
    "utils.net": ("socket: get_hostname=getfqdn getfqdn",),
    "security.utils": (".compat.rare_utilities: get_components replace_hostname_pattern", "socket: get_fqdn=getfqdn"),
    "security.kerberos": (".compat.rare_utilities: renew_from_kt",),
    "models.base": (".model.spec: ID_LEN=MAX_ID_LENGTH",),
    "compat.functools": ("functools: cache cached_property",),
    "typing_compat": ("typing: Literal ParamSpec Protocol Self TypedDict TypeGuard runtime_checkable",),
    "utils.weight_rule task.weight_rule": (".compat.enums: WeightRule",),
}

_WEB = "orch does not run Airflow's web application. Remove the view, and keep the rest of the plugin."
ADVICE = {
    **dict.fromkeys(("initdb", "upgradedb", "resetdb"), "It exists only under pytest. Elsewhere, use `orch db`."),
    **dict.fromkeys(("www", "www_rbac", "api_connexion", "api_fastapi"), _WEB),
    "stub": "orch runs no Go or Java bundles. Use @task.bash to call them.",
    "executors": "Choose the executor with `[core] executor`.",
}
"""The last part of a path that orch lacks leads to advice on what to do without it."""
