# The devices of our QEMU: a PC, the shared folder, and test output.
CONFIG_I440FX=y
CONFIG_HPET=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_9P=y
CONFIG_ISA_DEBUG=y
