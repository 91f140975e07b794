INSERT INTO shop.users__changes (id, name, tier, _event_op, _event_time) VALUES
  (1001, 'Noor', 'gold', 'upsert', TIMESTAMP '2025-05-02 09:30:00Z'),
  (7, NULL, NULL, 'delete', TIMESTAMP '2025-05-02 09:31:00Z');
