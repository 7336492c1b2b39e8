-- A journal as recaudit 0.1.0 wrote it, with the stand-in's answers.
BEGIN TRANSACTION;
CREATE TABLE answers (
    key BLOB NOT NULL UNIQUE, service TEXT NOT NULL, text TEXT NOT NULL, finish TEXT NOT NULL,
    input_tokens INTEGER, output_tokens INTEGER, latency REAL, model_version TEXT, cost REAL, time REAL,
    cached_tokens INTEGER, cache_write_tokens INTEGER, estimated INTEGER, finish_reason TEXT,
    fingerprint TEXT, settings TEXT
);
INSERT INTO "answers" VALUES(X'4F2E134FB2E1C09283607B8A0DC6DEA6','stand-in at http://127.0.0.1:47113/v1','For user 1','stop',4,3,1.64525889999822538811e-02,'stand-in-0001',3.8e-05,1.79891035250993609425e+09,0,0,0,'stop','fp_1','{"max_tokens": 1000, "temperature": 0.0}');
INSERT INTO "answers" VALUES(X'B429DD0E95DE6C84A3453BAE28E4563A','stand-in at http://127.0.0.1:47113/v1','For user 0','stop',4,3,1.16976499998600047547e-03,'stand-in-0001',3.8e-05,1.7989103525113828182e+09,0,0,0,'stop','fp_1','{"max_tokens": 1000, "temperature": 0.0}');
INSERT INTO "answers" VALUES(X'5A77FB525CAA22CE136493A98E8C91BF','stand-in at http://127.0.0.1:47113','For user 1','stop',4,3,3.03708499995991587638e-03,'stand-in-0001',3.8e-05,1.79891035365402531627e+09,0,0,0,'end_turn','','{"max_tokens": 1000}');
INSERT INTO "answers" VALUES(X'195CAD94AC6057B42D52C48E859B8AA9','stand-in at http://127.0.0.1:47113','For user 0','stop',4,3,8.88795000037134741432e-04,'stand-in-0001',3.8e-05,1.7989103536550996303e+09,0,0,0,'end_turn','','{"max_tokens": 1000}');
INSERT INTO "answers" VALUES(X'939BC08620F71CA7545AC54E562CFA4E','stand-in at http://127.0.0.1:47113','For user 1','stop',4,3,2.28607500002908636815e-03,'stand-in-0001',3.8e-05,1.79891035379698133473e+09,0,0,0,'stop','','{"options": {"num_ctx": 9192, "num_predict": 1000, "temperature": 0.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}, "stream": false, "truncate": false, "shift": false}');
INSERT INTO "answers" VALUES(X'14413E4574305D4A9A3ABF9D6E38C676','stand-in at http://127.0.0.1:47113','For user 0','stop',4,3,7.98290000034285185392e-04,'stand-in-0001',3.8e-05,1.79891035379801297183e+09,0,0,0,'stop','','{"options": {"num_ctx": 9192, "num_predict": 1000, "temperature": 0.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}, "stream": false, "truncate": false, "shift": false}');
INSERT INTO "answers" VALUES(X'8F99366A0ADF9A90347FEA5BCEA7EC67','the function f','For user 1','stop',6,4,2.06822999984979105647e-04,'1',5.2e-05,1.79891035380177950861e+09,0,0,1,'','','{}');
INSERT INTO "answers" VALUES(X'571C6D17CD2AA23D42D3C5882D173B1C','the function f','For user 0','stop',6,4,1.47950999917156877927e-04,'1',5.2e-05,1.798910353802103281e+09,0,0,1,'','','{}');
CREATE TABLE batches (service TEXT NOT NULL, name TEXT PRIMARY KEY, time REAL, size INTEGER, remote_id TEXT);
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, key BLOB NOT NULL, service TEXT NOT NULL, batch TEXT, time REAL,
    input_tokens INTEGER, output_tokens INTEGER, overrun REAL, cost REAL, outcome TEXT
);
INSERT INTO "calls" VALUES(1,X'4F2E134FB2E1C09283607B8A0DC6DEA6','stand-in at http://127.0.0.1:47113/v1',NULL,1.79891035249335074427e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(2,X'B429DD0E95DE6C84A3453BAE28E4563A','stand-in at http://127.0.0.1:47113/v1',NULL,1.79891035251016068456e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(3,X'5A77FB525CAA22CE136493A98E8C91BF','stand-in at http://127.0.0.1:47113',NULL,1.79891035365088772777e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(4,X'195CAD94AC6057B42D52C48E859B8AA9','stand-in at http://127.0.0.1:47113',NULL,1.79891035365417122841e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(5,X'939BC08620F71CA7545AC54E562CFA4E','stand-in at http://127.0.0.1:47113',NULL,1.79891035379458260538e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(6,X'14413E4574305D4A9A3ABF9D6E38C676','stand-in at http://127.0.0.1:47113',NULL,1.79891035379712152476e+09,4,3,0.0,3.8e-05,'answered');
INSERT INTO "calls" VALUES(7,X'8F99366A0ADF9A90347FEA5BCEA7EC67','the function f',NULL,1.79891035380149102215e+09,46,1000,0.0,0.010092,'answered');
INSERT INTO "calls" VALUES(8,X'571C6D17CD2AA23D42D3C5882D173B1C','the function f',NULL,1.79891035380190420153e+09,46,1000,0.0,0.010092,'answered');
CREATE TABLE failures (key BLOB PRIMARY KEY, reason TEXT NOT NULL, time REAL);
CREATE TABLE refused_defaults (scope TEXT, parameter TEXT, PRIMARY KEY (scope, parameter));
CREATE INDEX calls_in_batches ON calls (batch) WHERE batch IS NOT NULL AND outcome IS NULL;
COMMIT;
PRAGMA application_id = 1919115620;
PRAGMA user_version = 1;
