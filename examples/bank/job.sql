-- Each account's total, with every transaction counted once. Flink runs this script too.
CREATE TABLE transactions (
    txn_id STRING NOT NULL,
    account_id STRING,
    amount DECIMAL(15, 2),
    event_time TIMESTAMP(3),
    WATERMARK FOR event_time AS event_time - INTERVAL '5' SECOND
) WITH (
    'connector' = 'kafka',
    'topic' = 'transactions',
    'properties.bootstrap.servers' = 'localhost:9092',
    'scan.startup.mode' = 'earliest-offset',
    'format' = 'json'
);

CREATE TABLE account_totals (
    account_id STRING,
    total DECIMAL(38, 2),
    PRIMARY KEY (account_id) NOT ENFORCED
) WITH (
    'connector' = 'jdbc',
    'url' = 'jdbc:postgresql://localhost:5432/bank',
    'table-name' = 'account_totals'
);

CREATE VIEW deduplicated AS
SELECT txn_id, account_id, amount, event_time
FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY txn_id ORDER BY event_time ASC) AS rn
    FROM transactions
)
WHERE rn = 1;

INSERT INTO account_totals
SELECT account_id, SUM(amount) FROM deduplicated GROUP BY account_id;
