-- Schema 1, with a run whose worker was killed.
BEGIN TRANSACTION;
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
INSERT INTO "ragkit__runs" VALUES('a','spread','running','host 1 lease',1700000000.0,1700000000.0,'{"values":{},"tasks":[{"id":0,"kind":"Start","event":"{}","branch":[],"answers":[],"effects":{},"request":null}],"steps":0,"last_id":0,"result":null}');
CREATE TABLE ragkit__schema (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "ragkit__schema" VALUES(1);
CREATE TABLE ragkit__steps (
	run TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run, number)
)
 WITHOUT ROWID

;
INSERT INTO "ragkit__steps" VALUES('a',0,'["step",[0],{},[["Part","{\"n\":0}"],["Part","{\"n\":1}"],["Part","{\"n\":2}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',1,'["effect",1,"draw","0"]');
INSERT INTO "ragkit__steps" VALUES('a',2,'["step",[1],{"part 0":"0"},[["Square","{\"n\":0}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',3,'["effect",2,"draw","1"]');
INSERT INTO "ragkit__steps" VALUES('a',4,'["step",[2],{"part 1":"1"},[["Square","{\"n\":1}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',5,'["effect",3,"draw","2"]');
INSERT INTO "ragkit__steps" VALUES('a',6,'["step",[3],{"part 2":"2"},[["Square","{\"n\":4}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',7,'["step",[4,5,6],{"sums":"[5]"},[["Round","{\"n\":1}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',8,'["step",[7],{},[["Part","{\"n\":3}"],["Part","{\"n\":4}"],["Part","{\"n\":5}"]],null]');
INSERT INTO "ragkit__steps" VALUES('a',9,'["effect",8,"draw","3"]');
INSERT INTO "ragkit__steps" VALUES('a',10,'["step",[8],{"part 3":"3"},[["Square","{\"n\":9}"]],null]');
CREATE INDEX ragkit__runs_by_workflow ON ragkit__runs (workflow, created);
COMMIT;
