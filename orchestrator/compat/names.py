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
_CONNECTION = ".sdk.connection: Connection"
_VARIABLE = ".sdk.variable: Variable"
_HOOK = ".sdk.hooks: BaseHook"
_PARAMS = ".sdk.params: Param ParamsDict DagParam"
_XCOM = ".sdk.xcom: XCom XCOM_RETURN_KEY"
_XCOM_ARG = ".sdk.xcom_arg: XComArg PlainXComArg"
_MAPPED = ".sdk.mapping: MappedOperator OperatorPartial"
_GROUPS = ".sdk.groups: TaskGroup MappedTaskGroup"
_CONTEXT = ".sdk.context: Context get_current_context"
_INSTANCES = ".sdk.instances: TaskInstance TaskInstanceKey"
_SKIPS = ".sdk.branching: SkipMixin"
_NOTIFIER = ".sdk.notifiers: BaseNotifier"
_ASSETS = ".sdk.assets: Asset AssetAlias AssetAll AssetAny AssetWatcher BaseAsset Metadata"
_DATASETS = ".sdk.assets: Dataset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny BaseDataset=BaseAsset"
_STATES = ".model.states: DagRunState=RunState TaskInstanceState=TaskState"
_TRIGGER_RULE = ".model.rules: TriggerRule"
_EXCEPTIONS = ".sdk.exceptions: *"
_CONF = ".sdk.configuration: conf"
_DECORATORS = ".decorators: task task_group setup teardown"
_SDK_DAG_DECORATOR = ".decorators.dags: dag=sdk_dag"
_DECORATOR_BASES = ".decorators.base: DecoratedOperator get_unique_task_id task_decorator_factory"
_DECORATOR_TYPE = ".decorators.flavours: TaskDecorator=Flavour"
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
_SDK = (
    *(_OPERATOR, _CHAINS, _LABELS, _LINK, _CONNECTION, _VARIABLE, _HOOK, _PARAMS, _XCOM_ARG, _GROUPS, _CONTEXT),
    *(_NOTIFIER, _ASSETS, _STATES, _TRIGGER_RULE, _DECORATORS, _SENSOR, _STORAGE),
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
    "exceptions sdk.exceptions": (_EXCEPTIONS,),
    "providers.standard.exceptions": (
        _EXCEPTIONS,
        ".sensors.external_task: ExternalTaskFailedError ExternalTaskNotFoundError",
        ".sensors.external_task: ExternalTaskGroupFailedError=ExternalTaskFailedError",
        ".sensors.external_task: ExternalDagFailedError=ExternalTaskFailedError",
        ".sensors.external_task: ExternalTaskGroupNotFoundError=ExternalTaskNotFoundError",
        ".sensors.external_task: ExternalDagNotFoundError=ExternalTaskNotFoundError",
    ),
    "macros sdk.execution_time.macros": (".sdk.macros: *",),
    "plugins_manager": (_PLUGIN,),
    "listeners": (".sdk.plugins: hookimpl",),
    "task.priority_strategy": (".sdk.plugins: PriorityWeightStrategy",),
    # Airflow 1.10 and 2: the model.
    "models": (
        *(_DAG, _OPERATOR, _LINK, _CONNECTION, _VARIABLE, _PARAMS, _XCOM, _MAPPED, _INSTANCES, _SKIPS, _DAG_BAG),
        ".sdk.instances: DagRun",
        ".sdk.operator: Operator=BaseOperator",
    ),
    "models.dag": (_DAG, ".decorators: dag", ".compat.utilities: DagStateChangeCallback"),
    "models.dagbag dag_processing.dagbag": (_DAG_BAG,),
    "models.dagrun": (".sdk.instances: DagRun",),
    "models.baseoperator sdk.bases.operator": (_OPERATOR, _CHAINS, _LINK, _MAPPED),
    "models.abstractoperator": (
        ".sdk.operator: AbstractOperator=BaseOperator",
        ".compat.utilities: TaskStateChangeCallback",
    ),
    "models.operator": (".sdk.operator: Operator=BaseOperator",),
    "models.baseoperatorlink sdk.bases.operatorlink": (_LINK,),
    "models.mappedoperator sdk.definitions.mappedoperator": (_MAPPED,),
    "models.connection sdk.definitions.connection": (_CONNECTION,),
    "models.variable sdk.definitions.variable": (_VARIABLE,),
    "models.param sdk.definitions.param": (_PARAMS,),
    "models.skipmixin sdk.bases.skipmixin providers.standard.utils.skipmixin": (_SKIPS,),
    "models.taskinstance models.taskinstancekey": (_INSTANCES, _CONTEXT),
    "models.taskmixin": (".sdk.dependencies: DependencyMixin=Node TaskMixin=Node",),
    "models.xcom utils.xcom sdk.execution_time.xcom": (_XCOM, ".sdk.xcom: LazyXComAccess=LazySequence"),
    "models.xcom_arg sdk.definitions.xcom_arg": (_XCOM_ARG,),
    "decorators": (_DECORATORS, ".decorators: dag", _DECORATOR_TYPE),
    "decorators.setup_teardown sdk.definitions.decorators.setup_teardown": (
        ".decorators.setups: context_wrapper setup_task=setup teardown_task=teardown",
    ),
    "decorators.base sdk.bases.decorator": (_DECORATOR_BASES, _DECORATOR_TYPE),
    "datasets": (_DATASETS,),
    "datasets.metadata sdk.definitions.asset.metadata": (".sdk.assets: Metadata",),
    "notifications.basenotifier sdk.bases.notifier": (_NOTIFIER,),
    "hooks hooks.base hooks.base_hook sdk.bases.hook": (_HOOK,),
    # Airflow 3.
    "sdk": (*_SDK, ".compat.version: __version__=version"),
    "sdk.definitions.dag": (".sdk.dag: DAG=SdkDAG", _SDK_DAG_DECORATOR),
    "sdk.definitions.asset": (_ASSETS, _DATASETS),
    "sdk.definitions.asset.decorators": (".decorators: asset",),
    "sdk.definitions.decorators": (_DECORATORS, _SDK_DAG_DECORATOR),
    "sdk.types": (".sdk.instances: RuntimeTaskInstanceProtocol=TaskInstance DagRunProtocol=DagRun",),
    "sdk.execution_time.task_runner": (".sdk.instances: RuntimeTaskInstance=TaskInstance",),
    "sdk.execution_time.context": (
        ".sdk.asset_events: TriggeringAssetEventsAccessor=TriggeringEvents",
        ".sdk.asset_events: InletEventsAccessors=InletEvents OutletEventAccessors=OutletEvents",
    ),
    "sdk.execution_time.comms": (".sdk.asset_events: AssetEventDagRunReferenceResult=AssetEvent",),
    "providers.common.compat.sdk": (
        *(*_SDK, _BRANCH, _SKIPS, _XCOM, _MAPPED, _PLUGIN, _INSTANCES, _CONF, _DECORATOR_BASES, _EXCEPTIONS),
        ".sdk: timezone",
    ),
    # Timetables.
    "timetables.base": (".sdk.timetables: DagRunInfo DataInterval TimeRestriction Timetable",),
    "timetables.interval": (".sdk.timetables: CronDataIntervalTimetable DeltaDataIntervalTimetable",),
    "timetables.trigger": (".sdk.timetables: CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable",),
    "timetables.events": (".sdk.timetables: EventsTimetable",),
    "timetables.simple": (
        ".sdk.timetables: NullTimetable OnceTimetable ContinuousTimetable",
        ".sdk.timetables: AssetTriggeredTimetable DatasetTriggeredTimetable",
    ),
    "timetables.assets timetables.datasets": (".sdk.timetables: AssetOrTimeSchedule DatasetOrTimeSchedule",),
    "timetables._cron": (".sdk.timetables: CronMixin",),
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
    # Sensors.
    "sensors operators.sensors": _OLD_SENSORS,
    "sensors.base sensors.base_sensor_operator sdk.bases.sensor": (_SENSOR,),
    f"{_standard('sensors.bash')} contrib.sensors.bash_sensor": (".sensors.bash: BashSensor",),
    f"{_standard('sensors.python')} contrib.sensors.python_sensor": (".sensors.python: PythonSensor",),
    f"{_standard('sensors.filesystem')} contrib.sensors.file_sensor": (".sensors.filesystem: FileSensor",),
    f"{_standard('sensors.external_task')} sensors.external_task_sensor": (_EXTERNAL_TASK,),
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
    _standard("triggers.file"): (".triggers.file: FileTrigger FileDeleteTrigger",),
    _standard("triggers.external_task"): (".triggers.external_task: WorkflowTrigger DagStateTrigger",),
    # Utilities.
    "utils.timezone sdk.timezone": (".sdk.timezone: *",),
    "utils.context sdk.definitions.context": (_CONTEXT, ".compat.utilities: context_merge get_parsing_context"),
    "utils.dag_parsing_context": (".compat.utilities: get_parsing_context",),
    "utils.dates": (".compat.utilities: days_ago", "datetime: datetime timedelta"),
    "utils utils.decorators": (".compat.utilities: apply_defaults",),
    "utils.edgemodifier sdk.definitions.edges": (_LABELS,),
    "utils.email": (
        ".sdk.email: send_email send_email_smtp send_mime_email send_MIME_email=send_mime_email",
        ".sdk.email: build_mime_message get_email_address_list",
    ),
    "utils.file": ("tempfile: TemporaryDirectory",),
    "utils.hashlib_wrapper": (".compat.utilities: md5",),
    "utils.helpers": (
        _CHAINS,
        ".compat.utilities: as_flattened_list as_tuple at_most_one chunks convert_camel_to_snake exactly_one",
        ".compat.utilities: is_container merge_dicts prune_dict validate_key",
    ),
    "utils.log.logging_mixin": (".sdk.log: LoggingMixin",),
    "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": (".compat.utilities: mask_secret",),
    "utils.module_loading sdk.module_loading": ("pkgutil: import_string=resolve_name",),
    "utils.operator_helpers": (
        ".operators.callables: determine_kwargs make_kwargs_callable",
        ".compat.utilities: context_to_airflow_vars",
    ),
    "utils.platform": ("getpass: getuser",),
    "utils.process_utils": (".compat.utilities: patch_environ",),
    "utils.state": (_STATES, ".compat.enums: State"),
    "utils.strings": (".compat.utilities: to_boolean",),
    "utils.task_group sdk.definitions.taskgroup": (_GROUPS,),
    "utils.template": (".sdk.templating: literal",),
    "utils.trigger_rule task.trigger_rule": (_TRIGGER_RULE,),
    "utils.types": (".sdk.arguments: NOTSET ArgNotSet", ".compat.enums: DagRunType"),
    f"{_standard('utils.weekday')} contrib.utils.weekday": (".operators.calendar: WeekDay",),
    "io.path sdk.io sdk.io.path": (_STORAGE,),
    "providers.standard.operators.hitl": (
        ".operators.human: ApprovalOperator HITLBranchOperator HITLEntryOperator HITLOperator request_input",
    ),
    "utils.weight_rule task.weight_rule": (".compat.enums: WeightRule",),
}

_DATABASE = "orch does not have Airflow's tables. Use `DagRun.find`, `dag_run.get_task_instances` or the orch command."
_WEB = "orch does not run Airflow's web application. Remove the view, and keep the rest of the plugin."
ADVICE = {
    **dict.fromkeys(("Session", "session", "db", "jobs", "serialized_dag", "DagModel", "DagTag", "Log"), _DATABASE),
    **dict.fromkeys(("www", "www_rbac", "api_connexion", "api_fastapi"), _WEB),
    "executors": "Choose the executor with `[core] executor`.",
}
"""What to do without a module or a name that orch lacks, by the last part of its path."""
