//! Static pods, against real kubeadm and a real kubelet.

mod killing;
mod kubeadm;
mod kubelet;
