-- Schema 3, with a run that had appended to a list when its worker was killed.
BEGIN TRANSACTION;
CREATE TABLE ragkit__messages (
	number INTEGER NOT NULL, 
	session TEXT NOT NULL, 
	id TEXT NOT NULL, 
	archived BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (number)
);
CREATE TABLE ragkit__runs (
	id TEXT NOT NULL, 
	workflow TEXT NOT NULL, 
	status TEXT NOT NULL, 
	owner TEXT, 
	created DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	snapshot TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ragkit__runs" VALUES('a','note','running','gone',1700000000.0,1700000000.0,'{"values":{"log":"[\"first\"]"},"tasks":[{"id":0,"kind":"Start","event":"{}","branch":[],"answers":[],"effects":{},"request":null,"answered":null}],"steps":0,"last_id":0,"result":null}');
CREATE TABLE ragkit__schema (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "ragkit__schema" VALUES(1);
INSERT INTO "ragkit__schema" VALUES(2);
INSERT INTO "ragkit__schema" VALUES(3);
CREATE TABLE ragkit__sessions (
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	user TEXT NOT NULL, 
	session TEXT NOT NULL, 
	"group" TEXT, 
	state TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE ragkit__steps (
	run TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run, number)
)
 WITHOUT ROWID

;
INSERT INTO "ragkit__steps" VALUES('a',0,'["step",[0],{"log":["0"]},[["Noted","{\"n\":1}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',1,'["step",[1],{"log":["1"]},[["Noted","{\"n\":2}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',2,'["step",[2],{"log":["2"]},[["Noted","{\"n\":3}"]],null]');
CREATE TABLE ragkit__usage (
	agent TEXT NOT NULL, 
	user TEXT, 
	session TEXT, 
	"group" TEXT, 
	model TEXT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	day TEXT NOT NULL, 
	updated DOUBLE NOT NULL
);
CREATE INDEX ragkit__runs_by_status ON ragkit__runs (workflow, status, created);
CREATE INDEX ragkit__sessions_by_time ON ragkit__sessions (updated);
CREATE INDEX ragkit__sessions_by_user ON ragkit__sessions (user, updated);
CREATE INDEX ragkit__sessions_by_group ON ragkit__sessions ("group");
CREATE INDEX ragkit__sessions_by_session ON ragkit__sessions (session, user, updated);
CREATE INDEX ragkit__sessions_by_agent ON ragkit__sessions (agent, updated);
CREATE INDEX ragkit__messages_in_view ON ragkit__messages (session, archived, number);
CREATE UNIQUE INDEX ragkit__messages_by_id ON ragkit__messages (session, id);
CREATE INDEX ragkit__usage_by_time ON ragkit__usage (updated);
CREATE INDEX ragkit__usage_by_agent ON ragkit__usage (agent, updated);
CREATE INDEX ragkit__usage_by_user ON ragkit__usage (user, updated);
CREATE INDEX ragkit__usage_by_group ON ragkit__usage ("group");
CREATE INDEX ragkit__usage_by_session ON ragkit__usage (session, user, updated);
COMMIT;
