BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'pump-4b3505052a');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MAXIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'id','"5402a711982a46dd9471f87e538d42e5"');
INSERT INTO "study_user_attributes" VALUES(2,1,'registered','{"trial": 0, "registration": {"name": "pump", "version": 1, "alias": "champion", "reason": "There was no champion.", "calibration_error": 0.14490987830789617}}');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'small.clf__batch_size',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [16, 32, 64]}}');
INSERT INTO "trial_params" VALUES(2,1,'small.clf__beta',0.02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.01, "high": 0.05, "log": false}}');
INSERT INTO "trial_params" VALUES(3,2,'small.clf__batch_size',2.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [16, 32, 64]}}');
INSERT INTO "trial_params" VALUES(4,2,'small.clf__beta',0.014181566048779785,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.01, "high": 0.05, "log": false}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'model','"small"');
INSERT INTO "trial_user_attributes" VALUES(2,1,'brier','0.11201862534309173');
INSERT INTO "trial_user_attributes" VALUES(3,1,'error','""');
INSERT INTO "trial_user_attributes" VALUES(4,1,'started','1799413833.0246935');
INSERT INTO "trial_user_attributes" VALUES(5,1,'seconds','7.895137548446655');
INSERT INTO "trial_user_attributes" VALUES(6,1,'curves','[{"epoch": 1, "learning_rate": 0.0035460209067254738, "train_loss": 1.0665844678878784, "train_accuracy": 0.6875, "train_f1": 0.6788256884118113, "valid_loss": 0.9623682498931885, "valid_accuracy": 0.6666666666666666, "valid_f1": 0.5555555555555555}, {"epoch": 2, "learning_rate": 0.0021960342806591217, "train_loss": 0.8287891149520874, "train_accuracy": 0.9765625, "train_f1": 0.9764673685566181, "valid_loss": 0.7739773988723755, "valid_accuracy": 0.8666666666666667, "valid_f1": 0.8611111111111112}, {"epoch": 3, "learning_rate": 0.0007312134316727093, "train_loss": 0.5661292672157288, "train_accuracy": 0.9921875, "train_f1": 0.9921525181184507, "valid_loss": 0.6438196897506714, "valid_accuracy": 0.9333333333333333, "valid_f1": 0.9326599326599326}, {"epoch": 4, "learning_rate": 9.630546655606365e-06, "train_loss": 0.4446782171726227, "train_accuracy": 1.0, "train_f1": 1.0, "valid_loss": 0.6182476878166199, "valid_accuracy": 0.9333333333333333, "valid_f1": 0.9326599326599326}]');
INSERT INTO "trial_user_attributes" VALUES(7,2,'model','"small"');
INSERT INTO "trial_user_attributes" VALUES(8,2,'brier','0.09814908554698124');
INSERT INTO "trial_user_attributes" VALUES(9,2,'error','""');
INSERT INTO "trial_user_attributes" VALUES(10,2,'started','1799413841.2190516');
INSERT INTO "trial_user_attributes" VALUES(11,2,'seconds','0.21567034721374512');
INSERT INTO "trial_user_attributes" VALUES(12,2,'curves','[{"epoch": 1, "learning_rate": 0.0035460209067254738, "train_loss": 1.0556366443634033, "train_accuracy": 0.734375, "train_f1": 0.7091026678248502, "valid_loss": 0.9524794220924377, "valid_accuracy": 0.8, "valid_f1": 0.7802197802197802}, {"epoch": 2, "learning_rate": 0.0021960342806591217, "train_loss": 0.7955824732780457, "train_accuracy": 0.99609375, "train_f1": 0.9961008311386257, "valid_loss": 0.7429252862930298, "valid_accuracy": 0.8666666666666667, "valid_f1": 0.8611111111111112}, {"epoch": 3, "learning_rate": 0.0007312134316727093, "train_loss": 0.5192736387252808, "train_accuracy": 0.9921875, "train_f1": 0.9921556460193516, "valid_loss": 0.5939711928367615, "valid_accuracy": 0.8666666666666667, "valid_f1": 0.8611111111111112}, {"epoch": 4, "learning_rate": 9.630546655606365e-06, "train_loss": 0.41734468936920166, "train_accuracy": 0.9921875, "train_f1": 0.9922003284072249, "valid_loss": 0.5652759075164795, "valid_accuracy": 0.8666666666666667, "valid_f1": 0.8611111111111112}]');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,0.93265993265993263,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,0.86111111111111116,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2027-01-08 13:10:32.974999','2027-01-08 13:10:41.026927');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2027-01-08 13:10:41.185485','2027-01-08 13:10:41.545235');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
