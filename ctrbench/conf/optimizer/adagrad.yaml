name: adagrad
