rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 500000000
  duration:
    nanoseconds: 19500000000
  message_count: 161
  topics_with_message_count:
  - topic_metadata:
      name: /sim/problem
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  - topic_metadata:
      name: /sim/reference
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 40
  - topic_metadata:
      name: /sim/state
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 40
  - topic_metadata:
      name: /sim/command
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 40
  - topic_metadata:
      name: /sim/sample
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 40
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - first_release_bag_0.mcap
  files:
  - path: first_release_bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 500000000
    duration:
      nanoseconds: 19500000000
    message_count: 161
  custom_data: null
  ros_distro: ''
