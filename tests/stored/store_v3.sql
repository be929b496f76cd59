BEGIN TRANSACTION;
CREATE TABLE answers (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            judge TEXT NOT NULL,
            reply TEXT NOT NULL,
            model TEXT NOT NULL,
            cut_short TEXT,
            text_tokens INTEGER NOT NULL,
            audio_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,
            created REAL NOT NULL
        , imported INTEGER NOT NULL DEFAULT 0);
INSERT INTO "answers" VALUES(1,'c1a8c8d644854afee8d6a3a68b242c51a0f85901376006a345b40f76107e9c72','gemini:gemini-3.8-flash','{"emotion": "plain"}','gemini-3.8-flash',NULL,0,0,0,1.79821321624737882611e+09,1);
INSERT INTO "answers" VALUES(2,'dc14eda6d3e1669997076e5be04dfeb31241c556aaa358e90eb4b28fee5ff439','gemini:gemini-3.8-flash','{"emotion": "calm"}','gemini-3.8-flash',NULL,0,0,0,1.79821321629228520391e+09,0);
INSERT INTO "answers" VALUES(3,'a075a790da276513b778d29299d5342cc6e5fc70b2ef302c98b6398be1e6440a','gemini:gemini-3.8-flash','{"emotion": "plain"}','gemini-3.8-flash',NULL,0,0,0,1.7982132163800952434e+09,0);
INSERT INTO "answers" VALUES(4,'0e35aa6d41b26030ed01b7400e3023fece25ce17d01eee3be777c8dc4dfd011b','gemini:gemini-3.8-flash','{"emotion": "calm"}','gemini-3.8-flash',NULL,0,0,0,1.79821321646307921409e+09,0);
INSERT INTO "answers" VALUES(5,'d4f1c2c210ea3fa95d6dfe66c3c663b6440aee42037340aee2f64ecb563a7aa5','gemini:gemini-3.8-flash','{"emotion": "plain"}','gemini-3.8-flash',NULL,0,0,0,1.79821321654038190841e+09,0);
INSERT INTO "answers" VALUES(6,'e822d707d87e6930cb25252489c0332192a93283311d132f11a5bf65f409f44c','gemini:gemini-3.8-flash','{"emotion": "calm"}','gemini-3.8-flash',NULL,0,0,0,1.79821321661491942403e+09,0);
CREATE TABLE measurements (key TEXT PRIMARY KEY, reading TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "measurements" VALUES('3930ddca29ba2d6d916b72896ce64731d6709e46657461b9a75b7fd2806e0e42','""');
INSERT INTO "measurements" VALUES('4e91e348bbf625f421c87aecab6f8e847b313b65a636eb1793be418cd1b0df4b','"The lake is still."');
INSERT INTO "measurements" VALUES('88156a8339cd8dd576769a5adc6c6c57b237d5754052d38621af27dda4c3bf38','""');
INSERT INTO "measurements" VALUES('c20a3f3499ff7562090317f34dfcd512f745e8cf9f75868ec6726be815705989','""');
INSERT INTO "measurements" VALUES('d3584167fd88e83138d47a2adbd6efb2866d33b7c87e336f16a2a7bac504b2ff','"The lake is still."');
INSERT INTO "measurements" VALUES('d5234078028276b0a6b2f2f23e92ee1409e48864d53301d32f29ec15d1137fad','""');
CREATE INDEX answers_by_key ON answers (key);
COMMIT;
PRAGMA user_version = 3;
