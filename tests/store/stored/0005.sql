BEGIN TRANSACTION;
CREATE TABLE alert (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	rule VARCHAR(50) NOT NULL,
	event VARCHAR(32) NOT NULL,
	subject TEXT NOT NULL,
	page TEXT NOT NULL,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	dag_id VARCHAR(250),
	task_id VARCHAR(250),
	cause TEXT NOT NULL,
	log TEXT,
	is_recovery BOOLEAN NOT NULL,
	receiver INTEGER NOT NULL,
	service VARCHAR(250) NOT NULL,
	created_at DATETIME NOT NULL,
	state VARCHAR(16) NOT NULL,
	sent_at DATETIME,
	error TEXT,
	CONSTRAINT fk_alert_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "alert" VALUES(1,'failures','task_failed','deferring.produce','/dags/deferring','','deferring','produce','OSError: disk full',NULL,0,0,'Slack','2027-01-02 03:48:07.081343','sent','2027-01-02 03:48:07.081343',NULL);
CREATE TABLE api_token (
	digest VARCHAR(64) NOT NULL,
	user_pk INTEGER NOT NULL,
	name VARCHAR(250) NOT NULL,
	created_at DATETIME NOT NULL,
	expires_at DATETIME, team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_api_token PRIMARY KEY (digest),
	CONSTRAINT uq_api_token_user_pk_name UNIQUE (user_pk, name),
	CONSTRAINT fk_api_token_user_pk FOREIGN KEY(user_pk) REFERENCES web_user (id) ON DELETE CASCADE
);
INSERT INTO "api_token" VALUES('618808efa99af23a66ae286afa0fcab2c5086f791997ff22034f53ac5e0a05c5',1,'ci','2027-01-01 03:48:06.991929',NULL,'');
CREATE TABLE asset_alias (
	id INTEGER NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	alias VARCHAR(700) NOT NULL,
	name VARCHAR(700) NOT NULL,
	uri VARCHAR(700) NOT NULL,
	updated_at DATETIME NOT NULL,
	CONSTRAINT pk_asset_alias PRIMARY KEY (id),
	CONSTRAINT fk_asset_alias_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "asset_alias" VALUES(1,'deferring','latest','orders','orders','2027-01-02 03:48:07.081343');
CREATE TABLE asset_delivery (
	event_id INTEGER NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	partition_key VARCHAR(250) NOT NULL,
	run_pk INTEGER,
	partition_date DATETIME,
	is_rejected BOOLEAN NOT NULL,
	error TEXT,
	CONSTRAINT pk_asset_delivery PRIMARY KEY (event_id, dag_id, partition_key),
	CONSTRAINT fk_asset_delivery_event_id FOREIGN KEY(event_id) REFERENCES asset_event (id) ON DELETE CASCADE,
	CONSTRAINT fk_asset_delivery_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE,
	CONSTRAINT fk_asset_delivery_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE
);
INSERT INTO "asset_delivery" VALUES(1,'consumer','',NULL,NULL,0,NULL);
CREATE TABLE asset_event (
	id INTEGER NOT NULL,
	name VARCHAR(700) NOT NULL,
	uri VARCHAR(700) NOT NULL,
	aliases TEXT NOT NULL,
	extra TEXT NOT NULL,
	source_run_pk INTEGER,
	source_task_id VARCHAR(250),
	source_map_index INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	partition_key VARCHAR(250),
	partition_date DATETIME, team VARCHAR(50), consumer_teams TEXT, allow_global BOOLEAN, unexported INTEGER,
	CONSTRAINT pk_asset_event PRIMARY KEY (id),
	CONSTRAINT fk_asset_event_source_run_pk FOREIGN KEY(source_run_pk) REFERENCES dag_run (id) ON DELETE SET NULL
);
INSERT INTO "asset_event" VALUES(1,'orders','orders','[]','{}',1,'produce',-1,'2027-01-01 03:48:00.628070',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE asset_state (
	id INTEGER NOT NULL,
	name_hash VARCHAR(64) NOT NULL,
	"key" VARCHAR(512) NOT NULL,
	name VARCHAR(700) NOT NULL,
	uri VARCHAR(700) NOT NULL,
	value TEXT NOT NULL,
	updated_at DATETIME NOT NULL,
	writer VARCHAR(16) NOT NULL,
	dag_id VARCHAR(250),
	run_id VARCHAR(250),
	task_id VARCHAR(250),
	map_index INTEGER,
	CONSTRAINT pk_asset_state PRIMARY KEY (id),
	CONSTRAINT uq_asset_state_name_hash_key UNIQUE (name_hash, "key")
);
INSERT INTO "asset_state" VALUES(1,'1c168adb00d208e42f93314529f1fa9c0427eb63233ceda95a5db52b7012a719','watermark','orders','s3://lake/orders','"monday"','2027-01-01 03:48:00.709282','api',NULL,NULL,NULL,NULL);
CREATE TABLE audit_log (
	id INTEGER NOT NULL,
	at DATETIME NOT NULL,
	actor VARCHAR(250) NOT NULL,
	event VARCHAR(250) NOT NULL,
	dag_id VARCHAR(250),
	detail TEXT, team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_audit_log PRIMARY KEY (id)
);
INSERT INTO "audit_log" VALUES(1,'2027-01-01 03:47:49.336419','root','variable.set',NULL,'token','');
INSERT INTO "audit_log" VALUES(2,'2027-01-01 03:47:49.830976','root','connection.set',NULL,'shop','');
INSERT INTO "audit_log" VALUES(3,'2027-01-01 03:47:54.678420','root','trigger','deferring','manual__2027-01-01T03:47:54.674989+00:00','');
INSERT INTO "audit_log" VALUES(4,'2027-01-01 03:48:06.825077','root','user.create',NULL,'admin: admin','');
INSERT INTO "audit_log" VALUES(5,'2027-01-01 03:48:06.938558','root','token.create',NULL,'admin: ci','');
CREATE TABLE "backfill" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	dag_id VARCHAR(250) NOT NULL,
	first_date DATETIME NOT NULL,
	last_date DATETIME NOT NULL,
	newest_first BOOLEAN NOT NULL,
	created_at DATETIME NOT NULL,
	paused_at DATETIME,
	max_active_runs INTEGER,
	reprocess VARCHAR(20),
	conf TEXT,
	reset BOOLEAN,
	created_by VARCHAR(250),
	cancelled_at DATETIME,
	cancelled_by VARCHAR(250),
	CONSTRAINT fk_backfill_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "backfill" VALUES(1,'deferring','2027-01-01 03:48:07.081343','2027-01-01 03:48:07.081343',0,'2027-01-01 03:48:07.081343',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE backfill_departure (
	backfill_id INTEGER NOT NULL,
	run_pk BIGINT NOT NULL,
	state VARCHAR(20) NOT NULL,
	run_date DATETIME NOT NULL,
	end_date DATETIME,
	CONSTRAINT pk_backfill_departure PRIMARY KEY (backfill_id, run_pk),
	CONSTRAINT fk_backfill_departure_backfill_id FOREIGN KEY(backfill_id) REFERENCES backfill (id) ON DELETE CASCADE
);
INSERT INTO "backfill_departure" VALUES(1,7,'success','2027-01-02 03:48:07.081343','2027-01-02 03:48:07.081343');
CREATE TABLE backfill_undo (
	id INTEGER NOT NULL,
	run_pk INTEGER NOT NULL,
	backfill_id INTEGER,
	revision INTEGER NOT NULL,
	previous TEXT,
	CONSTRAINT pk_backfill_undo PRIMARY KEY (id),
	CONSTRAINT fk_backfill_undo_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE,
	CONSTRAINT fk_backfill_undo_backfill_id FOREIGN KEY(backfill_id) REFERENCES backfill (id) ON DELETE CASCADE
);
INSERT INTO "backfill_undo" VALUES(1,1,1,1,NULL);
CREATE TABLE change_log (
	id INTEGER NOT NULL,
	token VARCHAR(16) NOT NULL,
	changes TEXT NOT NULL,
	CONSTRAINT pk_change_log PRIMARY KEY (id)
);
INSERT INTO "change_log" VALUES(1,'a861f8f158716d21','{"instances":[1]}');
CREATE TABLE code_part (
	team VARCHAR(50) DEFAULT '' NOT NULL,
	blob VARCHAR(64) NOT NULL,
	number INTEGER NOT NULL,
	data BLOB NOT NULL,
	CONSTRAINT pk_code_part PRIMARY KEY (team, blob, number)
);
INSERT INTO "code_part" VALUES('sales','bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb',0,X'00FF636F6465');
CREATE TABLE code_revision (
	team VARCHAR(50) DEFAULT '' NOT NULL,
	revision VARCHAR(250) NOT NULL,
	subject TEXT NOT NULL,
	author TEXT NOT NULL,
	committed_at DATETIME NOT NULL,
	files TEXT,
	left_out TEXT NOT NULL,
	dropped VARCHAR(64),
	refusal TEXT,
	idle_since DATETIME,
	CONSTRAINT pk_code_revision PRIMARY KEY (team, revision)
);
INSERT INTO "code_revision" VALUES('sales','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','Add a DAG','Sales','2027-01-02 03:48:07.081343','[]','[]',NULL,NULL,NULL);
CREATE TABLE "connection" (
	conn_id VARCHAR(250) NOT NULL,
	conn_type VARCHAR(250),
	host TEXT,
	port INTEGER,
	schema TEXT,
	login TEXT,
	password TEXT,
	extra TEXT,
	description TEXT,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_connection PRIMARY KEY (conn_id, team)
);
INSERT INTO "connection" VALUES('shop','http','shop.example',NULL,'','me','gAAAAABrNyHlnbPeKtO1l_EIo0-ia3Cf0IfHzZg-qgTn7TymlgieBjRvKucoPK0bj3lLeg4xw5vXw7BZum0OwVRd0Ykcn1pTIw==','gAAAAABrNyHlhCNlvYPC-5dhdo4EDJ9f9HpNGmD3tONd6t9Ai-Gt4nOIHUJUXYoh4XnV7dmS-MTsPoKslxTifIi25Ryn0rW418A6nHjzJYn1tjHBEkmG8o8=',NULL,'');
CREATE TABLE dag (
	dag_id VARCHAR(250) NOT NULL,
	file VARCHAR(700) NOT NULL,
	version_id INTEGER NOT NULL,
	dates TEXT NOT NULL,
	start_moves BOOLEAN NOT NULL,
	is_paused BOOLEAN NOT NULL,
	is_active BOOLEAN NOT NULL,
	is_broken BOOLEAN NOT NULL,
	last_tick TEXT,
	dialect INTEGER NOT NULL,
	schedule TEXT NOT NULL,
	description TEXT,
	owners TEXT NOT NULL,
	tags TEXT NOT NULL,
	pause_is_provisional BOOLEAN,
	partition_rules VARCHAR(64), team VARCHAR(50) DEFAULT '' NOT NULL, awaited_since DATETIME, code_revision VARCHAR(250) DEFAULT '' NOT NULL,
	CONSTRAINT pk_dag PRIMARY KEY (dag_id),
	CONSTRAINT fk_dag_version_id FOREIGN KEY(version_id) REFERENCES dag_version (id)
);
INSERT INTO "dag" VALUES('deferring','deferring.py',1,'{}',0,0,1,0,NULL,3,'None',NULL,'["airflow"]','[]',NULL,NULL,'',NULL,'');
INSERT INTO "dag" VALUES('consumer','deferring.py',2,'{}',0,0,1,0,NULL,3,'orders and refunds',NULL,'["airflow"]','[]',NULL,NULL,'',NULL,'');
CREATE TABLE dag_asset (
	id INTEGER NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	task_id VARCHAR(250),
	name VARCHAR(700) NOT NULL,
	uri VARCHAR(700) NOT NULL,
	is_alias BOOLEAN NOT NULL,
	takes_keys BOOLEAN, access TEXT,
	CONSTRAINT pk_dag_asset PRIMARY KEY (id),
	CONSTRAINT fk_dag_asset_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "dag_asset" VALUES(1,'deferring','produce','orders','orders',0,NULL,NULL);
INSERT INTO "dag_asset" VALUES(2,'consumer',NULL,'orders','orders',0,NULL,NULL);
INSERT INTO "dag_asset" VALUES(3,'consumer',NULL,'refunds','refunds',0,NULL,NULL);
CREATE TABLE "dag_file" (
	path VARCHAR(700) NOT NULL,
	source_hash VARCHAR(64) NOT NULL,
	reads TEXT NOT NULL,
	error TEXT,
	warnings TEXT NOT NULL,
	dag_ids TEXT NOT NULL,
	parsed_at DATETIME NOT NULL,
	folder TEXT,
	parsed_by VARCHAR(16),
	team VARCHAR(50) DEFAULT ('') NOT NULL,
	CONSTRAINT pk_dag_file PRIMARY KEY (team, path)
);
INSERT INTO "dag_file" VALUES('deferring.py','6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','{"paths":{"/var/lib/orch/plugins":"65024:10331058:4096:1798775273590652397:1798775273590652397","/var/lib/orch/dags/deferring.py":"65024:10331138:718:1798775267826454127:1798775267826454127","/var/lib/orch/plugins/gates.py":"65024:10331122:397:1798775267826359247:1798775267826359247","/var/lib/orch/plugins/probe.py":"65024:10331074:450:1798775267826106407:1798775267826106407"},"environ":{"ORCH_HOME":"e5d36d766fd5a7fc"},"settings":"a891a492a98c98fb","seconds":0.3123}',NULL,'[]','["deferring","consumer"]','2027-01-01 03:47:57.135867',NULL,NULL,'');
CREATE TABLE dag_grant (
	dag_id VARCHAR(250) NOT NULL,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	role VARCHAR(20) NOT NULL,
	CONSTRAINT pk_dag_grant PRIMARY KEY (dag_id, team),
	CONSTRAINT fk_dag_grant_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "dag_grant" VALUES('consumer','sales','viewer');
CREATE TABLE dag_link (
	dag_id VARCHAR(250) NOT NULL,
	task_id VARCHAR(250) NOT NULL,
	link TEXT NOT NULL,
	CONSTRAINT pk_dag_link PRIMARY KEY (dag_id, task_id),
	CONSTRAINT fk_dag_link_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "dag_link" VALUES('deferring','produce','{"kind":"trigger","dag_id":"consumer"}');
CREATE TABLE dag_run (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	dag_id VARCHAR(250) NOT NULL,
	run_id VARCHAR(250) NOT NULL,
	run_type VARCHAR(20) NOT NULL,
	state VARCHAR(20) NOT NULL,
	logical_date DATETIME,
	data_interval_start DATETIME,
	data_interval_end DATETIME,
	run_after DATETIME NOT NULL,
	sort_date DATETIME NOT NULL,
	conf TEXT NOT NULL,
	version_id INTEGER NOT NULL,
	backfill_id INTEGER,
	revision INTEGER NOT NULL,
	is_test BOOLEAN NOT NULL,
	queued_at DATETIME NOT NULL,
	start_date DATETIME,
	end_date DATETIME,
	note TEXT,
	ending VARCHAR(20),
	loss TEXT,
	triggering_user VARCHAR(250),
	clear_number INTEGER DEFAULT '0' NOT NULL,
	partition_key VARCHAR(250),
	partition_date DATETIME, overdue_since DATETIME, earlier_seconds DOUBLE DEFAULT '0' NOT NULL, code_revision VARCHAR(250), code_file VARCHAR(700),
	CONSTRAINT uq_dag_run_dag_id_run_id UNIQUE (dag_id, run_id),
	CONSTRAINT uq_dag_run_dag_id_logical_date UNIQUE (dag_id, logical_date),
	CONSTRAINT ck_dag_run_state CHECK (state in ('queued', 'running', 'success', 'failed')),
	CONSTRAINT fk_dag_run_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE,
	CONSTRAINT fk_dag_run_version_id FOREIGN KEY(version_id) REFERENCES dag_version (id),
	CONSTRAINT fk_dag_run_backfill_id FOREIGN KEY(backfill_id) REFERENCES backfill (id) ON DELETE SET NULL
);
INSERT INTO "dag_run" VALUES(1,'deferring','manual__2027-01-01T03:47:54.674989+00:00','manual','running',NULL,NULL,NULL,'2027-01-01 03:47:54.674989','2027-01-01 03:47:54.674989','{}',1,NULL,0,0,'2027-01-01 03:47:54.674989','2027-01-01 03:47:56.707849',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0.0,NULL,NULL);
CREATE TABLE dag_version (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	dag_id VARCHAR(250) NOT NULL,
	hash VARCHAR(64) NOT NULL,
	source_hash VARCHAR(64) NOT NULL,
	spec TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT uq_dag_version_dag_id_hash UNIQUE (dag_id, hash),
	CONSTRAINT fk_dag_version_source_hash FOREIGN KEY(source_hash) REFERENCES source (hash)
);
INSERT INTO "dag_version" VALUES(1,'deferring','0cd05f73109494f2475a52a1782694da51d0f95cfd8a6900e55417bad4ef14b6','6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','{"dag_id":"deferring","tasks":[{"task_id":"produce","operator":"@task","downstream":["wait"],"retry_delay":"PT300S","retry_backoff":0.0,"pool":"default_pool","queue":"default","outlets":[{"name":"orders","uri":"orders"}],"owner":"airflow","color":"#ffefeb"},{"task_id":"wait","operator":"Wait","retry_delay":"PT300S","retry_backoff":0.0,"pool":"default_pool","queue":"default","owner":"airflow"}],"timetable":{"type":"Never"},"dialect":3,"catchup":false}','2027-01-01 03:47:54.027271');
INSERT INTO "dag_version" VALUES(2,'consumer','c8d0f5f4b8b8795b4eb82155b806865d7215652372d7c8497ed37a50df95604d','6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','{"dag_id":"consumer","tasks":[{"task_id":"consume","operator":"@task","retry_delay":"PT300S","retry_backoff":0.0,"pool":"default_pool","queue":"default","owner":"airflow","color":"#ffefeb"}],"timetable":{"type":"Never"},"dialect":3,"catchup":false,"assets":{"kind":"all","assets":[{"name":"orders","uri":"orders"},{"name":"refunds","uri":"refunds"}]}}','2027-01-01 03:47:54.027271');
CREATE TABLE deadline (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	run_pk INTEGER NOT NULL,
	position INTEGER NOT NULL,
	alert TEXT NOT NULL,
	state VARCHAR(20) NOT NULL,
	counts_from DATETIME,
	due_at DATETIME,
	check_at DATETIME,
	error TEXT,
	CONSTRAINT uq_deadline_run_pk_position UNIQUE (run_pk, position),
	CONSTRAINT fk_deadline_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE
);
INSERT INTO "deadline" VALUES(1,1,0,'{"reference":"fixed","callback":"alerts.page"}','due','2999-01-01 00:00:00.000000','2999-01-01 00:00:00.000000','2999-01-01 00:00:00.000000',NULL);
CREATE TABLE deleted_paused_dag (
	dag_id VARCHAR(250) NOT NULL,
	CONSTRAINT pk_deleted_paused_dag PRIMARY KEY (dag_id)
);
INSERT INTO "deleted_paused_dag" VALUES('retired');
CREATE TABLE discarded_xcom (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	dag_id VARCHAR(250) NOT NULL,
	run_id VARCHAR(250) NOT NULL,
	task_id VARCHAR(250) NOT NULL,
	map_index INTEGER NOT NULL,
	"key" VARCHAR(512) NOT NULL,
	value TEXT NOT NULL,
	held_until DATETIME,
	attempts INTEGER NOT NULL
, team VARCHAR(50) DEFAULT '' NOT NULL);
INSERT INTO "discarded_xcom" VALUES(1,'gone','manual__1','produce',-1,'return_value','{"__orch__":"backend","value":"s3://xcoms/1.json"}',NULL,0,'');
CREATE TABLE export_event (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	kind VARCHAR(32) NOT NULL,
	body TEXT NOT NULL
);
INSERT INTO "export_event" VALUES(1,'WorkerLost','{"hostname":"node","cause":"was silent","lost_tries":1}');
CREATE TABLE export_start (
	instance_pk INTEGER NOT NULL,
	try_number INTEGER NOT NULL,
	CONSTRAINT pk_export_start PRIMARY KEY (instance_pk, try_number)
);
INSERT INTO "export_start" VALUES(1,1);
CREATE TABLE export_state (
	id INTEGER NOT NULL,
	batch BIGINT NOT NULL,
	unconfirmed BIGINT NOT NULL,
	CONSTRAINT pk_export_state PRIMARY KEY (id)
);
INSERT INTO "export_state" VALUES(1,1,0);
CREATE TABLE failed_try (
	id INTEGER NOT NULL,
	instance_pk INTEGER NOT NULL,
	try_number INTEGER NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	end_date DATETIME NOT NULL,
	error TEXT NOT NULL,
	CONSTRAINT pk_failed_try PRIMARY KEY (id),
	CONSTRAINT fk_failed_try_instance_pk FOREIGN KEY(instance_pk) REFERENCES task_instance (id) ON DELETE CASCADE
);
INSERT INTO "failed_try" VALUES(1,1,0,'deferring','2027-01-02 03:48:07.081343','OSError: disk full');
CREATE TABLE holdup (
	token VARCHAR(32) NOT NULL,
	cause TEXT NOT NULL,
	CONSTRAINT pk_holdup PRIMARY KEY (token)
);
INSERT INTO "holdup" VALUES('00000000000000000000000000000000','Its pod is pending.');
CREATE TABLE inbox (
	id INTEGER NOT NULL,
	kind VARCHAR(16) NOT NULL,
	pk BIGINT,
	name VARCHAR(700),
	CONSTRAINT pk_inbox PRIMARY KEY (id)
);
INSERT INTO "inbox" VALUES(1,'pools',NULL,NULL);
CREATE TABLE incident (
	"key" VARCHAR(64) NOT NULL,
	rule VARCHAR(50) NOT NULL,
	event VARCHAR(32) NOT NULL,
	subject TEXT NOT NULL,
	page TEXT NOT NULL,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	dag_id VARCHAR(250),
	task_id VARCHAR(250),
	since DATETIME NOT NULL,
	run_date DATETIME,
	CONSTRAINT pk_incident PRIMARY KEY (rule, "key"),
	CONSTRAINT fk_incident_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "incident" VALUES('ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff','failures','task_failed','deferring.produce','/dags/deferring','','deferring','produce','2027-01-02 03:48:07.081343','2027-01-02 03:48:07.081343');
CREATE TABLE job (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	kind VARCHAR(16) NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	instance_pk INTEGER,
	payload TEXT NOT NULL,
	due_at DATETIME NOT NULL,
	attempts INTEGER NOT NULL,
	error TEXT,
	worker_id VARCHAR(64),
	is_cancelled BOOLEAN NOT NULL,
	CONSTRAINT fk_job_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE,
	CONSTRAINT fk_job_instance_pk FOREIGN KEY(instance_pk) REFERENCES task_instance (id) ON DELETE CASCADE
);
INSERT INTO "job" VALUES(1,'AwaitTrigger','deferring',2,'{"type":"AwaitTrigger","trigger":"gAAAAABrNyHxERo8yWcAZppquEpmw2tN9DFP5oQpQzP5ejE75cOt4smvqXxlLfXAaTPb1CA1iBcW5q_d02foDnT13oMYCbqyJmT59uDz53O_qSCghsE94B0OOMzfpQZl-_sxCCVJDD5FQnMZnIoHprQvrTW5IBoh7w==","instance":{"dag_id":"deferring","run_id":"manual__2027-01-01T03:47:54.674989+00:00","task_id":"wait","state":"deferred","try_number":1,"queued_at":"2027-01-01T03:48:00.697853Z","start_date":"2027-01-01T03:48:00.709282Z","end_date":"2027-01-01T03:48:01.088875Z","first_start_date":"2027-01-01T03:48:00.709282Z","hostname":"node"},"token":"812e42a73d1f29e5f0d7f879e87c3008"}','2027-01-01 03:48:01.088875',0,NULL,NULL,0);
CREATE TABLE key_check (
	id INTEGER NOT NULL,
	token TEXT NOT NULL,
	installation VARCHAR(16) NOT NULL, signing_key TEXT,
	CONSTRAINT pk_key_check PRIMARY KEY (id)
);
INSERT INTO "key_check" VALUES(1,'gAAAAABrNyHkHwMC4O7TSdzLB6aYZ7y99Ku5Jl43PXXJuUiBJrFXHXITD_l9zJE-i453MYTYt8pTrkXJxMFV7tIPrrSofOMD0w==','de23a34e64bda84b',NULL);
CREATE TABLE leader (
	id INTEGER NOT NULL,
	holder VARCHAR(64),
	hostname VARCHAR(250),
	pid INTEGER,
	parallelism INTEGER,
	backfills_only BOOLEAN NOT NULL,
	heartbeat_at DATETIME, home TEXT, dags_folder TEXT, worked_at DATETIME, fault TEXT,
	CONSTRAINT pk_leader PRIMARY KEY (id),
	CONSTRAINT ck_leader_single_row CHECK (id = 1)
);
INSERT INTO "leader" VALUES(1,'c31b97aa91b8bba1','node',17084,32,0,'2027-01-01 03:47:54',NULL,NULL,NULL,NULL);
CREATE TABLE lineage_event (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	event TEXT NOT NULL,
	created_at DATETIME NOT NULL
);
INSERT INTO "lineage_event" VALUES(1,'{"eventType":"START"}','2026-01-01 00:00:00.000000');
CREATE TABLE log_chunk (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	run_pk INTEGER NOT NULL,
	task_id VARCHAR(250) NOT NULL,
	map_index INTEGER NOT NULL,
	try_number INTEGER NOT NULL,
	size BIGINT NOT NULL,
	data BLOB NOT NULL,
	is_archived BOOLEAN NOT NULL, receipt VARCHAR(64),
	CONSTRAINT fk_log_chunk_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE
);
INSERT INTO "log_chunk" VALUES(1,1,'produce',-1,1,12,X'66726F6D206166617220FF0A',0,NULL);
CREATE TABLE mapper_answer (
	dag_id VARCHAR(250) NOT NULL,
	routes TEXT NOT NULL,
	CONSTRAINT pk_mapper_answer PRIMARY KEY (dag_id),
	CONSTRAINT fk_mapper_answer_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "mapper_answer" VALUES('consumer','{"routes":[{"event_id":1,"keys":["eu"]}],"needs":{"eu":[{}]}}');
CREATE TABLE metric_total (
	sink VARCHAR(16) NOT NULL,
	dag_id VARCHAR(250) NOT NULL,
	subject VARCHAR(250) NOT NULL,
	totals TEXT NOT NULL,
	updated_at DATETIME NOT NULL,
	CONSTRAINT pk_metric_total PRIMARY KEY (sink, dag_id, subject)
);
INSERT INTO "metric_total" VALUES('prometheus','deferring','produce','[]','2027-01-02 03:48:07.081343');
CREATE TABLE orch_version (
	version_num VARCHAR(32) NOT NULL,
	PRIMARY KEY (version_num)
);
INSERT INTO "orch_version" VALUES('0005');
CREATE TABLE parse_request (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	paths TEXT NOT NULL,
	heartbeats INTEGER NOT NULL
);
INSERT INTO "parse_request" VALUES(1,'[]',0);
CREATE TABLE pending_partition (
	dag_id VARCHAR(250) NOT NULL,
	partition_key VARCHAR(250) NOT NULL,
	lacking INTEGER NOT NULL,
	first_event_id BIGINT NOT NULL,
	awaited TEXT,
	needs TEXT,
	CONSTRAINT pk_pending_partition PRIMARY KEY (dag_id, partition_key),
	CONSTRAINT fk_pending_partition_dag_id FOREIGN KEY(dag_id) REFERENCES dag (dag_id) ON DELETE CASCADE
);
INSERT INTO "pending_partition" VALUES('consumer','all',1,1,'[0]','[{"keys":["eu","us"],"count":2}]');
CREATE TABLE "pool" (
	name VARCHAR(250) NOT NULL,
	slots INTEGER NOT NULL,
	include_deferred BOOLEAN NOT NULL,
	description TEXT,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_pool PRIMARY KEY (name, team)
);
INSERT INTO "pool" VALUES('default_pool',128,0,'Default pool','');
CREATE TABLE question (
	instance_pk INTEGER NOT NULL,
	try_number INTEGER NOT NULL,
	form TEXT NOT NULL,
	subject TEXT NOT NULL,
	body TEXT,
	asked_at DATETIME NOT NULL,
	answered_at DATETIME,
	answered_by VARCHAR(250),
	chosen TEXT,
	inputs TEXT,
	CONSTRAINT pk_question PRIMARY KEY (instance_pk, try_number),
	CONSTRAINT fk_question_instance_pk FOREIGN KEY(instance_pk) REFERENCES task_instance (id) ON DELETE CASCADE
);
INSERT INTO "question" VALUES(1,1,'{"subject":"Go on?","options":["yes","no"]}','Go on?',NULL,'2027-01-01 03:47:59.000000','2027-01-01 03:48:00.000000','ann','["yes"]','{}');
CREATE TABLE repository (
	team VARCHAR(50) DEFAULT '' NOT NULL,
	address TEXT NOT NULL,
	branch TEXT NOT NULL,
	live VARCHAR(250),
	live_since DATETIME,
	newest VARCHAR(250),
	checked_at DATETIME NOT NULL,
	reached_at DATETIME,
	fault TEXT,
	CONSTRAINT pk_repository PRIMARY KEY (team)
);
INSERT INTO "repository" VALUES('sales','https://example.com/sales.git','main','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','2027-01-02 03:48:07.081343','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','2027-01-02 03:48:07.081343','2027-01-02 03:48:07.081343',NULL);
CREATE TABLE source (
	hash VARCHAR(64) NOT NULL,
	text TEXT NOT NULL,
	CONSTRAINT pk_source PRIMARY KEY (hash)
);
INSERT INTO "source" VALUES('6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','
from airflow.sdk import DAG, Asset, BaseHook, BaseOperator, Variable, task
from gates import Gate

class Wait(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Gate("go"), method_name="resume", kwargs={"carried": "über"})

    def resume(self, context, event, carried):
        Variable.set("written", "by a task")
        return [event, carried, Variable.get("token"), BaseHook.get_connection("shop").password]

with DAG("deferring"):
    @task(outlets=[Asset("orders")])
    def produce():
        return {"rows": 3, "city": "東京 🗼"}
    produce() >> Wait(task_id="wait")

with DAG("consumer", schedule=Asset("orders") & Asset("refunds")):
    task(lambda: None, task_id="consume")()
');
CREATE TABLE span_batch (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	size INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	spans TEXT NOT NULL
);
INSERT INTO "span_batch" VALUES(1,0,'2027-01-02 03:48:07.081343','[]');
CREATE TABLE submission (
	"key" VARCHAR(64) NOT NULL,
	content VARCHAR(64) NOT NULL,
	sent_at DATETIME NOT NULL,
	answer TEXT,
	CONSTRAINT pk_submission PRIMARY KEY ("key")
);
INSERT INTO "submission" VALUES('dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd','eeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee','2027-01-02 03:48:07.081343',NULL);
CREATE TABLE task_instance (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	run_pk INTEGER NOT NULL,
	task_id VARCHAR(250) NOT NULL,
	map_index INTEGER NOT NULL,
	state VARCHAR(20) NOT NULL,
	try_number INTEGER NOT NULL,
	tries_before_clear INTEGER NOT NULL,
	try_is_open BOOLEAN NOT NULL,
	token VARCHAR(32),
	worker_id VARCHAR(64),
	stop_as VARCHAR(20),
	due_at DATETIME,
	sla_at DATETIME,
	resume TEXT,
	reschedules INTEGER NOT NULL,
	handed_back_at DATETIME,
	output_length INTEGER,
	skips TEXT,
	map_label TEXT,
	reason TEXT,
	queued_at DATETIME,
	first_start_date DATETIME,
	start_date DATETIME,
	end_date DATETIME,
	note TEXT, upstream_seconds DOUBLE DEFAULT '0' NOT NULL, slot_seconds DOUBLE DEFAULT '0' NOT NULL, running_seconds DOUBLE DEFAULT '0' NOT NULL, retrying_seconds DOUBLE DEFAULT '0' NOT NULL, sleeping_seconds DOUBLE DEFAULT '0' NOT NULL, phase_since DOUBLE, duration DOUBLE GENERATED ALWAYS AS (CASE WHEN (state = 'failed' OR state = 'removed' OR state = 'skipped' OR state = 'success' OR state = 'upstream_failed') THEN (round((julianday(substr(end_date, 1, 19)) - julianday(substr(coalesce(first_start_date, start_date), 1, 19))) * 86400) * 1e6 + substr(end_date, 21) - substr(coalesce(first_start_date, start_date), 21)) / 1e6 END) VIRTUAL,
	CONSTRAINT uq_task_instance_run_pk_task_id_map_index UNIQUE (run_pk, task_id, map_index),
	CONSTRAINT ck_task_instance_state CHECK (state in ('none', 'scheduled', 'queued', 'running', 'success', 'shutdown', 'restarting', 'failed', 'skipped', 'upstream_failed', 'up_for_retry', 'up_for_reschedule', 'deferred', 'removed')),
	CONSTRAINT ck_task_instance_live CHECK ((state in ('running', 'shutdown', 'restarting')) = (worker_id is not null)),
	CONSTRAINT ck_task_instance_token CHECK (state <> 'queued' or token is not null),
	CONSTRAINT fk_task_instance_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE
);
INSERT INTO "task_instance" VALUES(1,1,'produce',-1,'success',1,0,0,'86303e5b78194575b6923aec77bb810c',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'2027-01-01 03:47:56.707849','2027-01-01 03:47:58.463202','2027-01-01 03:47:58.463202','2027-01-01 03:48:00.628070',NULL,0.0,0.0,0.0,0.0,0.0,NULL);
INSERT INTO "task_instance" VALUES(2,1,'wait',-1,'deferred',1,0,1,'812e42a73d1f29e5f0d7f879e87c3008',NULL,NULL,NULL,NULL,'gAAAAABrNyHxL13xkNTSbASVID70znUj4nLtae5jcfNDCRqPuBNkl4gNQvXNy-4ZSx-eeDHOWP3fwvY9Gu3k2YqLU0_cRnQ0rU5ltQNiERPNIiqXLtc-SNGoXmXCrAFxjcbbputhOr1HwmZ0q8gNH0wRoj6Cn0yFKg-Tpiwd68bPGta10lDLI5M=',0,NULL,NULL,NULL,NULL,NULL,'2027-01-01 03:48:00.697853','2027-01-01 03:48:00.709282','2027-01-01 03:48:00.709282',NULL,NULL,0.0,0.0,0.0,0.0,0.0,NULL);
CREATE TABLE task_state (
	id INTEGER NOT NULL,
	run_pk INTEGER NOT NULL,
	task_id VARCHAR(250) NOT NULL,
	map_index INTEGER NOT NULL,
	"key" VARCHAR(512) NOT NULL,
	value TEXT NOT NULL,
	updated_at DATETIME NOT NULL,
	expires_at DATETIME,
	CONSTRAINT pk_task_state PRIMARY KEY (id),
	CONSTRAINT uq_task_state_run_pk_task_id_map_index_key UNIQUE (run_pk, task_id, map_index, "key"),
	CONSTRAINT fk_task_state_run_pk FOREIGN KEY(run_pk) REFERENCES dag_run (id) ON DELETE CASCADE
);
INSERT INTO "task_state" VALUES(1,1,'wait',-1,'job','{"id":7}','2027-01-01 03:48:00.709282',NULL);
CREATE TABLE task_try (
	instance_pk INTEGER NOT NULL,
	try_number INTEGER NOT NULL,
	state VARCHAR(20) NOT NULL,
	source_hash VARCHAR(64),
	hostname VARCHAR(250),
	queued_at DATETIME,
	start_date DATETIME NOT NULL,
	end_date DATETIME,
	cpu_seconds FLOAT NOT NULL,
	peak_memory BIGINT,
	error TEXT,
	rendered TEXT,
	links TEXT,
	retry_decision TEXT, ready_at DATETIME, paused_at DATETIME, resumed_at DATETIME, unexported INTEGER,
	CONSTRAINT pk_task_try PRIMARY KEY (instance_pk, try_number),
	CONSTRAINT fk_task_try_instance_pk FOREIGN KEY(instance_pk) REFERENCES task_instance (id) ON DELETE CASCADE
);
INSERT INTO "task_try" VALUES(1,1,'success','6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','node','2027-01-01 03:47:56.707849','2027-01-01 03:47:58.463202','2027-01-01 03:48:00.628070',0.029007,30253056,NULL,'{"templates_dict": null, "op_args": [], "op_kwargs": {}}',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "task_try" VALUES(2,1,'deferred','6b35a03ee6b6f723d180aa6ce3487e7f7bab027883f6903bb9c8b453e1030329','node','2027-01-01 03:48:00.697853','2027-01-01 03:48:00.709282',NULL,0.004147,27099136,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE team_role (
	user_pk INTEGER NOT NULL,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	role VARCHAR(20) NOT NULL,
	CONSTRAINT pk_team_role PRIMARY KEY (user_pk, team),
	CONSTRAINT fk_team_role_user_pk FOREIGN KEY(user_pk) REFERENCES web_user (id) ON DELETE CASCADE
);
INSERT INTO "team_role" VALUES(1,'sales','operator');
CREATE TABLE "variable" (
	"key" VARCHAR(250) NOT NULL,
	value TEXT NOT NULL,
	description TEXT,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_variable PRIMARY KEY ("key", team)
);
INSERT INTO "variable" VALUES('token','gAAAAABrNyHlUQqEethT7p6BOFT57jb8M3q-FtWWF-gbCOISMGFWSuKP1ubI9JKlbB9vJaVSRqDY9Vm8BVA-GLO5lD1Lek7rzA==',NULL,'');
CREATE TABLE web_session (
	digest VARCHAR(64) NOT NULL,
	user_pk INTEGER,
	expires_at DATETIME NOT NULL,
	CONSTRAINT pk_web_session PRIMARY KEY (digest),
	CONSTRAINT fk_web_session_user_pk FOREIGN KEY(user_pk) REFERENCES web_user (id) ON DELETE CASCADE
);
INSERT INTO "web_session" VALUES('0000000000000000000000000000000000000000000000000000000000000000',1,'2027-01-01 03:48:07.081343');
CREATE TABLE web_user (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	username VARCHAR(250) NOT NULL,
	role VARCHAR(20) NOT NULL,
	password_hash TEXT NOT NULL,
	first_name TEXT NOT NULL,
	last_name TEXT NOT NULL,
	email TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	last_login DATETIME, issuer TEXT, subject TEXT,
	CONSTRAINT uq_web_user_username UNIQUE (username)
);
INSERT INTO "web_user" VALUES(1,'admin','admin','scrypt$32768$8$3$34c9c51eda69ec1bbef97129d0f0f39f$ea26e307410e75b543aaad0145a3d48437cf9b1409eb86be14e0319f46ff5996eb1508847d7441629ee9f677d23876e4e1fbbf6212a72be09bbb880a6ce81118','','','','2027-01-01 03:48:06.823886',NULL,NULL,NULL);
CREATE TABLE worker (
	id VARCHAR(64) NOT NULL,
	hostname VARCHAR(250) NOT NULL,
	pid INTEGER NOT NULL,
	heartbeats BIGINT NOT NULL,
	lease FLOAT NOT NULL,
	queues TEXT NOT NULL,
	key_ids TEXT,
	started_at DATETIME NOT NULL, receipt VARCHAR(32), credential VARCHAR(64), team VARCHAR(50) DEFAULT '' NOT NULL,
	CONSTRAINT pk_worker PRIMARY KEY (id)
);
INSERT INTO "worker" VALUES('0000000000000000','node',7,0,300.0,'["default"]','["0000000000000000"]','2027-01-01 03:48:07.081343',NULL,NULL,'');
CREATE TABLE worker_token (
	digest VARCHAR(64) NOT NULL,
	name VARCHAR(250) NOT NULL,
	team VARCHAR(50) DEFAULT '' NOT NULL,
	created_at DATETIME NOT NULL,
	expires_at DATETIME,
	CONSTRAINT pk_worker_token PRIMARY KEY (digest),
	CONSTRAINT uq_worker_token_name UNIQUE (name)
);
INSERT INTO "worker_token" VALUES('cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc','pods','sales','2027-01-02 03:48:07.081343',NULL);
CREATE TABLE xcom (
	instance_pk INTEGER NOT NULL,
	"key" VARCHAR(512) NOT NULL,
	value TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_xcom PRIMARY KEY (instance_pk, "key"),
	CONSTRAINT fk_xcom_instance_pk FOREIGN KEY(instance_pk) REFERENCES task_instance (id) ON DELETE CASCADE
);
INSERT INTO "xcom" VALUES(1,'return_value','{"rows":3,"city":"\u6771\u4eac \ud83d\uddfc"}','2027-01-01 03:48:00.628070');
CREATE INDEX ix_asset_state_uri ON asset_state (uri);
CREATE INDEX ix_discarded_xcom_dag_id_run_id_task_id_map_index ON discarded_xcom (dag_id, run_id, task_id, map_index);
CREATE INDEX ix_audit_log_dag_id ON audit_log (dag_id);
CREATE INDEX ix_dag_version_source_hash ON dag_version (source_hash);
CREATE INDEX ix_dag_file ON dag (file);
CREATE INDEX ix_dag_asset_name ON dag_asset (name);
CREATE INDEX ix_dag_asset_dag_id ON dag_asset (dag_id);
CREATE INDEX ix_dag_asset_uri ON dag_asset (uri);
CREATE INDEX ix_dag_run_version_id ON dag_run (version_id);
CREATE INDEX ix_dag_run_backfill_id_state_dag_id_sort_date ON dag_run (backfill_id, state, dag_id, sort_date);
CREATE INDEX ix_dag_run_dag_id_sort_date ON dag_run (dag_id, sort_date);
CREATE INDEX ix_dag_run_state_dag_id_sort_date ON dag_run (state, dag_id, sort_date);
CREATE INDEX ix_task_instance_sla_at ON task_instance (sla_at) WHERE sla_at is not null;
CREATE INDEX ix_task_instance_state ON task_instance (state);
CREATE INDEX ix_asset_event_source_run_pk ON asset_event (source_run_pk);
CREATE INDEX ix_asset_event_uri ON asset_event (uri);
CREATE INDEX ix_asset_event_name ON asset_event (name);
CREATE INDEX ix_log_chunk_is_archived ON log_chunk (is_archived);
CREATE INDEX ix_log_chunk_run_pk_task_id_map_index_try_number ON log_chunk (run_pk, task_id, map_index, try_number);
CREATE INDEX ix_asset_delivery_waiting ON asset_delivery (run_pk, dag_id, is_rejected, partition_key, event_id);
CREATE INDEX ix_pending_partition_nearest ON pending_partition (dag_id, lacking, first_event_id, partition_key);
CREATE INDEX ix_dag_run_dag_id_partition_key ON dag_run (dag_id, partition_key) WHERE partition_key is not null;
CREATE INDEX ix_dag_run_dag_id_partition_date ON dag_run (dag_id, partition_date) WHERE partition_date is not null;
CREATE INDEX ix_job_worker_id_is_cancelled_due_at ON job (worker_id, is_cancelled, due_at);
CREATE INDEX ix_job_instance_pk ON job (instance_pk);
CREATE INDEX ix_dag_run_sort_date ON dag_run (sort_date);
CREATE INDEX ix_dag_run_start_date ON dag_run (start_date);
CREATE INDEX ix_task_instance_start_date ON task_instance (start_date) WHERE start_date is not null;
CREATE INDEX ix_backfill_undo_backfill_id ON backfill_undo (backfill_id);
CREATE INDEX ix_backfill_undo_run_pk ON backfill_undo (run_pk);
CREATE INDEX ix_deadline_check_at ON deadline (check_at) WHERE check_at is not null;
CREATE INDEX ix_dag_team ON dag (team);
CREATE INDEX ix_submission_sent_at ON submission (sent_at);
CREATE INDEX ix_dag_awaited_since ON dag (awaited_since);
CREATE INDEX ix_dag_run_end_date_state ON dag_run (end_date, state) WHERE end_date is not null;
CREATE INDEX ix_dag_run_dag_id_end_date ON dag_run (dag_id, end_date) WHERE end_date is not null;
CREATE INDEX ix_dag_run_state_end_date ON dag_run (state, end_date) WHERE end_date is not null and state <> 'success';
CREATE INDEX ix_dag_run_run_after ON dag_run (run_after) WHERE overdue_since is not null;
CREATE INDEX ix_task_instance_state_end_date ON task_instance (state, end_date) WHERE state = 'failed';
CREATE INDEX ix_deadline_state_due_at ON deadline (state, due_at) WHERE state = 'missed';
CREATE INDEX ix_question_answered_at_instance_pk ON question (answered_at, instance_pk) WHERE answered_at is not null;
CREATE INDEX ix_failed_try_instance_pk ON failed_try (instance_pk);
CREATE INDEX ix_failed_try_end_date ON failed_try (end_date);
CREATE INDEX ix_asset_alias_uri ON asset_alias (uri);
CREATE INDEX ix_dag_run_code_revision ON dag_run (code_revision) WHERE code_revision is not null;
CREATE INDEX ix_dag_file_parsed_at ON dag_file (parsed_at);
CREATE INDEX ix_dag_file_path ON dag_file (path) WHERE error is not null;
CREATE UNIQUE INDEX ix_log_chunk_receipt ON log_chunk (receipt);
CREATE INDEX ix_alert_dag_id ON alert (dag_id);
CREATE INDEX ix_alert_state_rule_receiver_sent_at ON alert (state, rule, receiver, sent_at);
CREATE INDEX ix_incident_dag_id ON incident (dag_id);
CREATE INDEX ix_task_try_unexported ON task_try (unexported) WHERE unexported is not null;
CREATE INDEX ix_asset_event_unexported ON asset_event (unexported) WHERE unexported is not null;
CREATE INDEX ix_task_instance_end_date ON task_instance (end_date) WHERE end_date is not null;
CREATE INDEX ix_task_instance_duration ON task_instance (duration) WHERE duration is not null;
CREATE INDEX ix_task_instance_run_pk ON task_instance (run_pk) WHERE state || '' = 'failed';
CREATE INDEX ix_dag_run_by_run_after ON dag_run (run_after);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('deadline',1);
INSERT INTO "sqlite_sequence" VALUES('dag_version',2);
INSERT INTO "sqlite_sequence" VALUES('dag_run',1);
INSERT INTO "sqlite_sequence" VALUES('task_instance',2);
INSERT INTO "sqlite_sequence" VALUES('job',1);
INSERT INTO "sqlite_sequence" VALUES('web_user',1);
INSERT INTO "sqlite_sequence" VALUES('log_chunk',1);
INSERT INTO "sqlite_sequence" VALUES('parse_request',1);
INSERT INTO "sqlite_sequence" VALUES('discarded_xcom',1);
INSERT INTO "sqlite_sequence" VALUES('backfill',1);
INSERT INTO "sqlite_sequence" VALUES('alert',1);
INSERT INTO "sqlite_sequence" VALUES('export_event',1);
INSERT INTO "sqlite_sequence" VALUES('span_batch',1);
COMMIT;
