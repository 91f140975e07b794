SET 'execution.runtime-mode' = 'streaming';
SELECT id, name, tier, _event_op, _event_time FROM shop.users__changes
/*+ OPTIONS('streaming' = 'true', 'starting-strategy' = 'TABLE_SCAN_THEN_INCREMENTAL', 'monitor-interval' = '1s') */;
