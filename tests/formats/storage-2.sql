-- Schema 2, with an agent's session: an archived turn, a finished call and one that waits for approval.
BEGIN TRANSACTION;
CREATE TABLE ragkit__messages (
	number INTEGER NOT NULL, 
	session TEXT NOT NULL, 
	id TEXT NOT NULL, 
	archived BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (number)
);
INSERT INTO "ragkit__messages" VALUES(1,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','50ebd429ecba652212797735af40a6aa',1,'{"role": "user", "content": "Hi", "id": "50ebd429ecba652212797735af40a6aa", "created_at": "2027-01-04T11:32:24.726468+00:00", "name": null, "metadata": {}, "extras": {}, "call_id": null, "tool": null, "arguments": null, "is_error": false}');
INSERT INTO "ragkit__messages" VALUES(2,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','cc57927b8ebd44c2dc361b7ffe5fbd3d',1,'{"role": "assistant", "content": "Hello", "id": "cc57927b8ebd44c2dc361b7ffe5fbd3d", "created_at": "2027-01-04T11:32:24.730429+00:00", "name": null, "metadata": {}, "extras": {}, "call_id": null, "tool": null, "arguments": null, "is_error": false}');
INSERT INTO "ragkit__messages" VALUES(3,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','4996f8ec4ea79a1305e693355b3490b4',0,'{"role": "user", "content": "Refund both", "id": "4996f8ec4ea79a1305e693355b3490b4", "created_at": "2027-01-04T11:32:24.731903+00:00", "name": null, "metadata": {}, "extras": {}, "call_id": null, "tool": null, "arguments": null, "is_error": false}');
INSERT INTO "ragkit__messages" VALUES(4,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','call:small',0,'{"role": "tool_call", "content": "", "id": "call:small", "created_at": "2027-01-04T11:32:24.715558+00:00", "name": null, "metadata": {"status": "done"}, "extras": {}, "call_id": "small", "tool": "refund", "arguments": {"amount": 5}, "is_error": false}');
INSERT INTO "ragkit__messages" VALUES(5,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','call:large',0,'{"role": "tool_call", "content": "", "id": "call:large", "created_at": "2027-01-04T11:32:24.715626+00:00", "name": null, "metadata": {"status": "pending"}, "extras": {}, "call_id": "large", "tool": "refund", "arguments": {"amount": 300}, "is_error": false}');
INSERT INTO "ragkit__messages" VALUES(6,'c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','e6c50bb37419f477f98a18849b0c6a0a',0,'{"role": "tool_result", "content": "refunded 5.0", "id": "e6c50bb37419f477f98a18849b0c6a0a", "created_at": "2027-01-04T11:32:24.736091+00:00", "name": null, "metadata": {"status": "done"}, "extras": {}, "call_id": "small", "tool": "refund", "arguments": null, "is_error": false}');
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
INSERT INTO "ragkit__runs" VALUES('c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','ragkit.agent','interrupted',NULL,1.79906234473223662377e+09,1.79906234473700070378e+09,'{"values":{"message":"\"{\\\"role\\\": \\\"user\\\", \\\"content\\\": \\\"Refund both\\\", \\\"id\\\": \\\"4996f8ec4ea79a1305e693355b3490b4\\\", \\\"created_at\\\": \\\"2027-01-04T11:32:24.731903+00:00\\\", \\\"name\\\": null, \\\"metadata\\\": {}, \\\"extras\\\": {}, \\\"call_id\\\": null, \\\"tool\\\": null, \\\"arguments\\\": null, \\\"is_error\\\": false}\"","message_id":"\"4996f8ec4ea79a1305e693355b3490b4\"","is_own_id":"false","where":"[\"in\",\"tenant\",\"{\\\"values\\\":[\\\"acme\\\"]}\"]","config":"{}","schema":"null","passages":"[]","sources_sent":"0","memories":"\"\"","rounds":"1"},"tasks":[{"id":3,"kind":"Call","event":"{\"call_id\":\"large\",\"needs_approval\":null}","branch":[1],"answers":[],"effects":{},"request":["large","{\"id\":\"large\",\"tool\":\"refund\",\"arguments\":{\"amount\":300}}"]},{"id":4,"kind":"Ready","event":"{}","branch":[0],"answers":[],"effects":{},"request":null}],"steps":3,"last_id":4,"result":null}');
CREATE TABLE ragkit__schema (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "ragkit__schema" VALUES(1);
INSERT INTO "ragkit__schema" VALUES(2);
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
INSERT INTO "ragkit__sessions" VALUES('c368dba09a9544615a2018ec903d8f36-a419ca0b7e3f118ad2925c8239079cef','agent','ana','tue',NULL,'{"refunded":5.0}',1.79906234472966217998e+09,1.7990623447331929207e+09);
CREATE TABLE ragkit__steps (
	run TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (run, number)
)
 WITHOUT ROWID

;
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
INSERT INTO "ragkit__usage" VALUES('agent','ana','tue',NULL,'scripted',1,1,'2027-01-04',1.79906234473060393326e+09);
INSERT INTO "ragkit__usage" VALUES('agent','ana','tue',NULL,'scripted',2,0,'2027-01-04',1.79906234473544907569e+09);
CREATE INDEX ragkit__runs_by_workflow ON ragkit__runs (workflow, created);
CREATE INDEX ix_ragkit__sessions_agent ON ragkit__sessions (agent);
CREATE INDEX ix_ragkit__sessions_user ON ragkit__sessions (user);
CREATE UNIQUE INDEX ragkit__messages_by_id ON ragkit__messages (session, id);
CREATE INDEX ragkit__messages_in_view ON ragkit__messages (session, archived, number);
CREATE INDEX ix_ragkit__usage_user ON ragkit__usage (user);
COMMIT;
