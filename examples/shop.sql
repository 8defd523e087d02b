-- The shop's tables, with sample rows.
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS customers (phone TEXT PRIMARY KEY, name TEXT);
CREATE TABLE IF NOT EXISTS orders (number INTEGER PRIMARY KEY, phone TEXT, item TEXT, status TEXT);
CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, phone TEXT, ending TEXT, summary TEXT, actions TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS handbook USING fts5 (topic, answer UNINDEXED, tokenize = porter);

INSERT OR IGNORE INTO customers VALUES ('+15550100', 'Ann'), ('+15550101', 'Bob');
INSERT OR IGNORE INTO orders VALUES
    (4417, '+15550100', 'kettle', 'on its way'),
    (2085, '+15550100', 'toaster', 'delivered'),
    (3150, '+15550101', 'blender', 'being packed');
INSERT OR REPLACE INTO handbook (rowid, topic, answer) VALUES
    (1, 'open close hours Saturday Sunday weekend', 'We are open from nine to six, Monday to Saturday, and closed on Sunday.'),
    (2, 'shipping delivery postage', 'Shipping costs five dollars and takes three days.'),
    (3, 'warranty guarantee', 'Everything has a two year warranty.');
COMMIT;
