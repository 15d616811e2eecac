"""ROS 1 and ROS 2 bags, without ROS.

The rosbags library refuses a bag whose recorder was killed, and shares its file position with forked processes. The
tests have it write their bags.
"""
